//! `tagwire ui`, in a real Chromium.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use tagwire_cluster::{skip, wait_for};
use tagwire_rig::{
    Browser, Page, PodState,
    manifests::{DEPLOYMENT, Kind, annotated, policy},
};

use crate::support::{
    Fleet, PROBE, World, command_as, holders, probe_config, scripted, wait_for_all, wait_for_phase,
};

const DIRECTIVE: Kind<'_> = Kind::new("tagwire.dev/v1", "Directive");
const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>";

// WebDriver's names for keys.
const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";
const ESCAPE: &str = "\u{e00c}";

struct Visit {
    browser: Browser,
    page: Page,
}

impl Visit {
    fn start_or_skip(world: &World, kubeconfig: &Path, flags: &[&str]) -> Result<Option<Self>> {
        if !Browser::is_installed() {
            skip("chromium or chromedriver is not on PATH");
            return Ok(None);
        }
        let page = world.serve_page(command_as(kubeconfig, &[&["ui"], flags].concat()))?;
        Ok(Some(Self { browser: Browser::start(world.plane.dir())?, page }))
    }

    fn go(&self, route: &str) -> Result<()> {
        self.browser.open(&format!("{}/#/{route}", self.page.origin()))
    }

    fn shows(&self, parts: &[&str]) -> Result<String> {
        self.browser.wait_for_text("body", parts)
    }

    /// Clicks the button with this label, in the innermost item or card that has the text `beside`.
    fn ask(&self, beside: &str, label: &str, effects: &[&str]) -> Result<()> {
        let button = format!("button[.='{label}']");
        let within = format!(
            "//main//*[self::li or self::section or self::div][contains(., '{beside}')][.//{button}]"
        );
        self.browser.click(&format!("({within})[last()]//{button}"))?;
        self.browser.wait_for_text("#effects", &[&["This will happen"], effects].concat()).map(drop)
    }

    fn confirm(&self, result: &str) -> Result<()> {
        self.browser.click("//button[@id='confirm' and not(@disabled)]")?;
        self.browser.wait_for_text("#effects", &[result])?;
        self.browser.click("//dialog//button[.='Close']")
    }

    fn act(&self, beside: &str, label: &str, effects: &[&str]) -> Result<()> {
        self.ask(beside, label, effects)?;
        self.confirm("Done")
    }
}

#[test]
fn every_action_says_its_effect_and_then_has_it() -> Result<()> {
    let fleet = Fleet::new()?;
    let Some(visit) = Visit::start_or_skip(&fleet, fleet.plane.kubeconfig(), &[])? else {
        return Ok(());
    };
    let (shop, browser, _host) = (&fleet.shop, &visit.browser, fleet.start(&[])?);
    browser.open(&visit.page.url)?;
    visit.shows(&["Nothing follows an image in any namespace", "admin", "Live"])?;
    assert!(!browser.evaluate("location.href")?.to_string().contains(visit.page.token()));

    fleet.add_deployments(3)?;
    let rollout = json!({"waves": [1], "soak": "1h"});
    shop.create(&policy("prod", json!({"require": {"approval": true}, "rollout": rollout})))?;
    fleet.release("app:1", PodState::Ready)?;
    browser.wait_for_text(
        ".repository",
        &["next for 3", "runs in 3", "shop 0 × 3", "Next 1 Awaiting approval"],
    )?;

    browser.click("//nav/a[contains(., 'Waiting')]")?;
    let everyone = "Deployment shop/web-0, Deployment shop/web-1, Deployment shop/web-2";
    visit.ask("3 objects in shop", "Approve", &[everyone])?;
    browser.press(ESCAPE)?;
    assert_eq!(shop.list(DIRECTIVE)?, [] as [Value; 0], "it was not confirmed");
    visit.act("3 objects in shop", "Approve", &["app:1 is approved for every object in shop"])?;

    browser.click("//nav/a[contains(., 'Rollouts')]")?;
    browser.wait_for_text(".waves", &["Wave 1 Under way web-0", "Wave 2 To come"])?;
    shop.wait_for_images(DEPLOYMENT, "web-0", &["app:1"])?;
    visit.act("app:1", "Abort and roll back", &["app:1 is blocked for the policy prod"])?;
    wait_for_phase(shop, "app:1", "Aborted")?;
    wait_for_all(shop, "app:0")?;
    shop.patch(
        tagwire_rig::manifests::UPDATE_POLICY,
        "prod",
        &json!({"spec": {"rollout": {"soak": "1s"}}}),
    )?;
    visit.act("app:1", "Resume", &["begins again with the first wave"])?;
    browser.wait_for_text(".rollout", &["Complete", "Wave 1 Passed", "Wave 2 Passed 2 objects"])?;
    assert_eq!(holders(shop, "app:1")?.len(), 3);

    visit.go("objects/shop/deployment.apps/web-1")?;
    visit.shows(&[
        "app follows ImageStreamTag app:main",
        "UpdatePolicy shop/prod",
        "Updated app 0 → 1",
    ])?;
    visit.ask(
        "web-1",
        "Hold",
        &["writes nothing to Deployment shop/web-1 until somebody resumes"],
    )?;
    browser.click("//option[.='8 hours']")?;
    browser.wait_for_text("#effects", &["web-1 for 8h"])?;
    browser.click("//input[@id='reason']")?;
    browser.press(&format!("--all {MARKUP}"))?;
    visit.confirm("Held Deployment web-1 in shop, until")?;
    let hold =
        shop.list(DIRECTIVE)?.into_iter().find(|own| own["spec"]["action"] == "Hold").unwrap();
    assert_eq!(
        [&hold["spec"]["reason"], &hold["spec"]["createdBy"]],
        [&format!("--all {MARKUP}"), "admin"]
    );

    fleet.release("app:2", PodState::Ready)?;
    browser.wait_for_text(".candidate", &["app:2", "Holds: waits", "Approval: later", MARKUP])?;
    visit.act("Hold", "Resume", &["The hold on Deployment web-1 in shop is removed"])?;
    browser.wait_for_text(".candidate", &["Holds: passed", "Approval: waits"])?;
    visit.act("app:2", "Block", &["app:2 is blocked for Deployment shop/web-1"])?;
    shop.wait_for_event("web-1", "Blocked", "app:2")?;
    visit.act("for app:2", "Unblock", &["The image can go in again"])?;
    browser.wait_for_text(".candidate", &["Blocks: passed"])?;

    visit.act(
        "app:1",
        "Roll back",
        &["Deployment shop/web-1: app to app:0", "Would roll back 1 of 1"],
    )?;
    assert_eq!(holders(shop, "app:1")?, ["web-0", "web-2"]);
    visit.go("images/app?ns=shop")?;
    visit.act(
        "runs in 2",
        "Roll back",
        &["web-0: app to app:0", "web-2: app to app:0", "blocked for every object in shop"],
    )?;
    assert_eq!(holders(shop, "app:0")?.len(), 3);

    browser.click("//nav/a[contains(., 'History')]")?;
    visit.shows(&["Rolled back app 1 → 0", "By admin"])?;
    assert_eq!(browser.take_errors()?, [] as [String; 0]);
    Ok(())
}

#[test]
fn text_stays_text_the_keyboard_works_and_each_outage_has_its_state() -> Result<()> {
    let world = World::new()?;
    let Some(mut visit) =
        Visit::start_or_skip(&world, world.plane.kubeconfig(), &["--answer-timeout=3s"])?
    else {
        return Ok(());
    };
    let shop = &world.shop;
    shop.create(&scripted(
        DEPLOYMENT.running("odd", "odd:1"),
        "probe",
        &json!([{"failPermanently": MARKUP}]),
    ))?;
    shop.create(&DEPLOYMENT.follower("web", &[("app", "web:prod")]))?;
    shop.move_tag("web:prod", "r.example/web:1")?;
    let grants =
        json!({"grants": [{"apiVersion": "batch/v1", "kind": "Job", "verbs": ["create"]}]});
    let config = json!({"settings": grants, "grants": grants["grants"]});
    world.drop_in("probe.yaml", probe_config("probe", DEPLOYMENT, &config))?;
    world.drop_in("probe.wasm", &*PROBE)?;
    world.drop_in("<b>junk.wasm", "junk")?;
    let host = world.start(&[])?;

    visit.go("plugins")?;
    visit.shows(&["This page is locked"])?;
    let browser = &visit.browser;
    browser.open(&visit.page.url)?;
    for (route, parts) in [
        (
            "plugins",
            &[MARKUP, "<b>junk", "It is not WebAssembly", "Job: create", "Can start pods"][..],
        ),
        ("waiting", &[MARKUP]),
        ("objects/shop/deployment.apps/odd", &[MARKUP]),
        ("images?q=%3Cb%3Ebold", &["<b>bold"]),
        ("objects/shop/deployment.apps/%3Cb%3Ex", &["<b>x does not exist"]),
        ("rollouts", &["There is no rollout"]),
        ("history", &["r.example/web"]),
        ("images/r.example%2Fweb", &["1 container"]),
    ] {
        visit.go(route)?;
        browser.wait_for_text("main", parts)?;
        assert_eq!(
            browser.evaluate("document.querySelectorAll('main b, main img').length")?,
            0,
            "{route}"
        );
        browser.resize(360, 700)?;
        assert_eq!(
            browser.evaluate("document.documentElement.scrollWidth <= 360")?,
            true,
            "{route}"
        );
        browser.resize(1280, 900)?;
    }
    let origins = browser.evaluate("[...new Set(performance.getEntriesByType('resource').map(own => new URL(own.name).origin))]")?;
    assert_eq!(origins, json!([visit.page.origin()]));

    visit.go("images")?;
    browser.press("/r.exam")?;
    visit.shows(&["1 object on 1 repository"])?;
    assert_eq!(browser.evaluate("location.hash")?, "#/images?ns=*&q=r.exam");
    browser.press(&[TAB, ENTER].concat())?;
    browser.wait_for_text("dialog", &["Hold everything?", "every object in every namespace"])?;
    browser.press(&[ESCAPE, TAB, ENTER].concat())?;
    browser.wait_for_text("h1", &["r.example/web"])?;

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let light = background()?;
    browser.click("//button[.='Dark theme']")?;
    assert_ne!(background()?, light);

    drop(host);
    visit.shows(&["No controller", "what the cluster alone can tell", "1 container"])?;
    world.plane.kill_api_server();
    visit.shows(&["Disconnected", "API server cannot be reached", "1 container"])?;
    visit.page.process.kill();
    visit.shows(&["Disconnected", "ui does not answer", "1 container"]).map(drop)
}

#[test]
fn a_tenant_sees_and_changes_nothing_of_another_and_other_sites_get_nothing() -> Result<()> {
    let world = World::new()?;
    let (bank, tenant) = (world.namespace("bank")?, world.tenant_of("shop")?);
    let Some(visit) = Visit::start_or_skip(&world, &tenant, &["-n=shop"])? else { return Ok(()) };
    for (namespace, name) in [(&world.shop, "web"), (&bank, "vault")] {
        let follower = DEPLOYMENT.follower(name, &[("app", "app:prod")]);
        namespace.create(&annotated(follower, "tagwire.dev/approval", "required"))?;
        namespace.move_tag("app:prod", &format!("r.example/{name}:2"))?;
    }
    world.run(&["hold", "-n=bank", "--reason=vault"]).shows(0, &[]);
    let _host = world.start(&[])?;
    visit.browser.open(&visit.page.url)?;
    visit.go("waiting")?;
    visit.ask("1 object in shop", "Approve", &["r.example/web:2"])?;
    visit.confirm("is forbidden")?;
    assert_eq!(world.shop.list(DIRECTIVE)?, [] as [Value; 0]);
    for route in ["images?ns=bank", "waiting?ns=*", "history?ns=bank", "plugins?ns=*"] {
        visit.go(route)?;
        assert!(!visit.shows(&["You may not see this"])?.contains("vault"), "{route}");
    }

    let agent: ureq::Agent =
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let (origin, token) = (visit.page.origin(), format!("Bearer {}", visit.page.token()));
    let send = |method: &str, path: &str, headers: &[(&str, &str)], body: &str| {
        let request = http::Request::builder().method(method).uri(format!("{origin}/api/{path}"));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut response = agent.run(request.body(body).unwrap()).unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    };
    let (ours, from_us) = (("authorization", token.as_str()), ("origin", origin));
    let (code, overview) = wait_for("an overview", || {
        Some(send("GET", "overview?namespace=shop", &[ours], ""))
            .filter(|own| own.1.contains("web"))
    })?;
    assert!(code == 200 && !overview.contains("vault") && !overview.contains("bank"), "{overview}");

    let hold = json!({"action": "hold", "namespace": "shop"}).to_string();
    let block = json!({"action": "block", "namespace": "bank", "image": "app:0"}).to_string();
    for (method, path, headers, body, expected) in [
        ("GET", "session", &[][..], "", 401),
        ("GET", "session", &[("authorization", "Bearer 0")], "", 401),
        ("GET", "session", &[ours, ("host", "rebound.example")], "", 421),
        ("GET", "session", &[ours, ("origin", "http://other.example")], "", 403),
        ("POST", "preview", &[ours], &hold, 403),
        ("POST", "preview", &[from_us], &hold, 401),
        ("POST", "preview", &[ours, from_us], &hold, 200),
        ("POST", "preview", &[ours, from_us], &block, 403),
        ("POST", "run", &[ours, from_us], "{", 400),
        ("POST", "run", &[ours, from_us], &hold.replace("shop", "--all"), 400),
        ("GET", "object?namespace=bank&object=deploy/vault", &[ours], "", 403),
    ] {
        let (code, text) = send(method, path, headers, body);
        assert_eq!(code, expected, "{method} {path} {headers:?}: {text}");
    }
    Ok(())
}
