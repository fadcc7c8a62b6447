// The address of each view. All of a view's state is in it, so that it can be shared.

/** @import { Key, Route } from "./types.js" */

export const PAGE_SIZE = 30;

/**
 * @param {string} usualNamespace For an address that names none.
 * @returns {Route}
 */
export function currentRoute(usualNamespace) {
  const [path, query = ""] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/);
  const [view, ...rest] = path.split("/").map(decode);
  const parameters = new URLSearchParams(query);
  const namespace = parameters.get("ns") ?? usualNamespace;
  return {
    view: view || "images",
    path: rest,
    namespace: namespace === "*" ? "" : namespace,
    search: parameters.get("q") ?? "",
    limit: Number(parameters.get("limit")) || PAGE_SIZE,
  };
}

/** @param {Route} route */
export function address({ view, path, namespace, search, limit }) {
  const parameters = new URLSearchParams({ ns: namespace || "*" });
  if (search) parameters.set("q", search);
  if (limit !== PAGE_SIZE) parameters.set("limit", String(limit));
  return `#/${[view, ...path].map(encodeURIComponent).join("/")}?${parameters}`;
}

/**
 * The address of another view, in the same namespace.
 * @param {Route} route
 * @param {string} view
 * @param {...string} path
 */
export function linkTo(route, view, ...path) {
  return address({ ...route, view, path, search: "", limit: PAGE_SIZE });
}

/**
 * An object as the commands name it, such as `deployment.apps/web`.
 * @param {Key} key
 */
export function argumentOf({ apiVersion, kind, name }) {
  const group = apiVersion.includes("/") ? `.${apiVersion.split("/")[0]}` : "";
  return `${kind.toLowerCase()}${group}/${name}`;
}

/** @param {string} segment */
function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
