// Keeps the view that the address names up to date.

/** @import { Failure } from "./api.js" */
/** @import { Child, Overview, Route, Session } from "./types.js" */

import { ask } from "./actions.js";
import { asFailure, request, takeToken } from "./api.js";
import { byId, element, h, update } from "./dom.js";
import { isWaiting } from "./fleet.js";
import { blank, message, pill } from "./parts.js";
import { PAGE_SIZE, address, currentRoute, linkTo } from "./route.js";
import { age, sentence } from "./text.js";
import { historyView } from "./views/history.js";
import { imagesView } from "./views/images.js";
import { objectView } from "./views/object.js";
import { pluginsView } from "./views/plugins.js";
import { repositoryView } from "./views/repository.js";
import { isActive, rolloutsView } from "./views/rollouts.js";
import { waitingView } from "./views/waiting.js";

/** The pause between two requests, which is longer if they are slow. */
const PAUSE_MS = 1500;
const PAUSE_PER_REQUEST_TIME = 3;
const HISTORY_PAUSE_MS = 10_000;

const THEME = "tagwire.theme";

/** @type {Record<string, (data: any, route: Route) => Child>} */
const VIEWS = {
  images: (data, route) => (route.path.length > 0 ? repositoryView : imagesView)(data, route),
  rollouts: rolloutsView,
  waiting: waitingView,
  history: historyView,
  plugins: pluginsView,
  objects: objectView,
};
const TABS = ["images", "rollouts", "waiting", "history", "plugins"];

const main = byId("view", HTMLElement);
const search = byId("search", HTMLInputElement);
const namespace = byId("namespace", HTMLInputElement);

/** @type {Session | undefined} */
let session;
/** @type {Overview | undefined} The newest for the namespace, which the tabs count from. */
let overview;
/** @type {{source: string, data?: {controllerError?: string | null, remarks?: string[]}, time?: string, failure?: Failure}} */
let shown = { source: "" };
let timer = 0;
let turn = 0;

function route() {
  return currentRoute(session?.namespace ?? "");
}

/**
 * The request that a view shows.
 * @param {Route} route
 */
function sourceOf({ view, path: [home = "", ...object], namespace }) {
  if (view === "objects")
    return `object?${new URLSearchParams({ namespace: home, object: object.join("/") })}`;
  return `${view === "history" ? view : "overview"}?${new URLSearchParams({ namespace })}`;
}

async function refresh() {
  clearTimeout(timer);
  const [own, start] = [++turn, Date.now()];
  let source = sourceOf(route());
  try {
    session ??= await request("session");
    source = sourceOf(route());
    const data = await request(source);
    if (own !== turn) return;
    shown = { source, data, time: new Date().toISOString() };
    if (source.startsWith("overview")) overview = data;
  } catch (error) {
    if (own !== turn) return;
    const failure = asFailure(error);
    // What was last known stays through an outage, but not once the right to see it is gone.
    const isOutage = [0, 502].includes(failure.status) && shown.source === source;
    shown = { ...(isOutage && shown), source, failure };
    if (!isOutage) overview = undefined;
  }
  const pause = source.startsWith("history") ? HISTORY_PAUSE_MS : PAUSE_MS;
  const slow = shown.failure ? 0 : (Date.now() - start) * PAUSE_PER_REQUEST_TIME;
  timer = setTimeout(() => document.hidden || refresh(), Math.max(pause, slow));
  render();
}

function render() {
  const current = route();
  document.title = `${current.path.at(-1) ?? sentence(current.view)} · tagwire`;
  if (document.activeElement !== search) search.value = current.search;
  if (document.activeElement !== namespace) namespace.value = current.namespace;
  update(
    byId("tabs", HTMLElement),
    TABS.map((view) => tab(view, current)),
  );
  update(byId("identity", HTMLElement), identity());
  update(byId("banners", HTMLElement), banners());
  const names = new Set(overview?.objects.map((status) => status.object.namespace));
  update(
    byId("namespaces", HTMLElement),
    [...names].map((value) => element("option", { value })),
  );
  update(main, content(current));
}

/** @param {Route} current */
function content(current) {
  const { data, failure } = shown;
  if (!Object.hasOwn(VIEWS, current.view)) return blank("There is no such page", "Pick one above.");
  if (data) return VIEWS[current.view](data, current);
  switch (failure?.status) {
    case undefined:
      return h("p.loading", "Loading…");
    case 0:
      return blank(
        "Disconnected",
        message("`tagwire ui` has stopped. Run it again, and open the address that it prints."),
      );
    case 401:
      return blank(
        "This page is locked",
        message(
          "Open the address that `tagwire ui` has printed. After that, links like this one work too.",
        ),
      );
    case 403:
      return blank(
        "You may not see this",
        sentence(failure.message),
        "The page has only your own rights. Enter a namespace of yours above.",
      );
    case 502:
      return blank(
        "The cluster cannot be reached",
        sentence(failure.message),
        "The page keeps trying.",
      );
    default:
      return blank("This cannot be shown", sentence(failure?.message ?? ""));
  }
}

/**
 * @param {string} view
 * @param {Route} current
 */
function tab(view, current) {
  /** @type {Record<string, number | undefined>} */
  const counts = {
    rollouts: overview?.rollouts.items.filter(isActive).length,
    waiting: overview?.objects.filter(isWaiting).length,
  };
  const attributes = {
    href: linkTo(current, view),
    "aria-current": view === current.view ? "page" : undefined,
  };
  return element(
    "a",
    attributes,
    sentence(view),
    Boolean(counts[view]) && h("span.count", String(counts[view])),
  );
}

function identity() {
  const { failure, data } = shown;
  let state = data && pill("good", "Live");
  if (failure && [0, 502].includes(failure.status)) state = pill("bad", "Disconnected");
  else if (data?.controllerError) state = pill("warn", "No controller");
  return [h("span.faint", [session?.user, session?.context].filter(Boolean).join(" on ")), state];
}

function banners() {
  const { data, failure, time } = shown;
  return [
    data &&
      failure &&
      h(
        "p.banner.bad",
        h("strong", "Disconnected. "),
        `This is from ${age(time)} ago. ${sentence(failure.message)}`,
      ),
    data?.controllerError &&
      h(
        "p.banner.warn",
        h("strong", "This is what the cluster alone can tell. "),
        message(sentence(data.controllerError)),
      ),
    data?.remarks?.map((remark) => h("p.banner", message(remark))),
  ];
}

/** @param {Partial<Route>} change */
function navigate(change) {
  history.replaceState(null, "", address({ ...route(), limit: PAGE_SIZE, ...change }));
  onAddressChange();
}

function onAddressChange() {
  if (takeToken()) session = undefined;
  const source = sourceOf(route());
  if (source !== shown.source || !session) {
    if (source.startsWith("overview")) overview = undefined;
    shown = { source };
    void refresh();
  }
  render();
}

/** @param {string | null} theme */
function setTheme(theme) {
  const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const [button, other] = [byId("theme", HTMLElement), isDark ? "light" : "dark"];
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  update(button, `${sentence(other)} theme`);
  button.onclick = () => {
    localStorage.setItem(THEME, other);
    setTheme(other);
  };
}

main.onclick = (event) => {
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  if (button?.dataset.action) ask(button.textContent, JSON.parse(button.dataset.action), refresh);
};
search.oninput = () =>
  navigate({
    search: search.value,
    ...(route().view === "objects" && { view: "images", path: [] }),
  });
namespace.onchange = () => navigate({ namespace: namespace.value.trim() });
byId("filters", HTMLElement).onsubmit = (event) => event.preventDefault();
byId("skip", HTMLElement).onclick = () => main.focus();
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("hashchange", (event) => {
  onAddressChange();
  if (event.oldURL.split("?")[0] !== event.newURL.split("?")[0]) scrollTo(0, 0);
});

setTheme(localStorage.getItem(THEME));
onAddressChange();
