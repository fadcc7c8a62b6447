//! A real, headless Chromium, driven through ChromeDriver.

use std::{path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tagwire_cluster::{Process, find_on_path, free_port, wait_for};

/// These keep Chromium from contacting anything but loopback.
const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// The key under which WebDriver names an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// One window. Chromium ends when this is dropped.
#[derive(Debug)]
pub struct Browser {
    /// The URL of the session.
    session: String,
    agent: ureq::Agent,
    _driver: Process,
}

impl Browser {
    /// Whether the programs are on `PATH`. Debian's packages are `chromium` and `chromium-driver`.
    pub fn is_installed() -> bool {
        ["chromium", "chromedriver"].into_iter().all(|name| find_on_path(name).is_some())
    }

    /// Starts one with an empty profile, which it keeps below `scratch`.
    pub fn start(scratch: &Path) -> Result<Self> {
        let (port, binary) =
            (free_port()?, find_on_path("chromium").context("chromium is not on PATH")?);
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).env("HOME", scratch).env("TMPDIR", scratch);
        let driver = Process::spawn(command, &scratch.join(format!("chromedriver-{port}.log")))?;
        let agent =
            ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let mut browser =
            Self { session: format!("http://127.0.0.1:{port}"), agent, _driver: driver };
        wait_for("ChromeDriver", || browser.call("status", None).ok())?;

        let mut flags = FLAGS.to_vec();
        // Chromium refuses to start its sandbox as root.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"goog:chromeOptions": {"binary": binary, "args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session =
            browser.call("session", Some(&json!({"capabilities": {"alwaysMatch": options}})))?;
        let id = session["sessionId"].as_str().context("there is no session")?;
        browser.session = format!("{}/session/{id}", browser.session);
        browser.resize(1280, 900)?;
        Ok(browser)
    }

    /// Goes to `url`.
    pub fn open(&self, url: &str) -> Result<()> {
        self.call("url", Some(&json!({"url": url}))).map(drop)
    }

    /// Sets the size of the page, in CSS pixels.
    pub fn resize(&self, width: u32, height: u32) -> Result<()> {
        let params =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params});
        self.call("goog/cdp/execute", Some(&command)).map(drop)
    }

    /// The value of a JavaScript expression.
    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        self.call(
            "execute/sync",
            Some(&json!({"script": format!("return {expression}"), "args": []})),
        )
    }

    /// The visible text of what the CSS `selector` matches, with single spaces.
    pub fn text(&self, selector: &str) -> Result<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let text = self.evaluate(&format!("{all}.map(own => own.innerText).join(' ')"))?;
        Ok(text.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// Waits until that text has all of `parts`, and returns it.
    pub fn wait_for_text(&self, selector: &str, parts: &[&str]) -> Result<String> {
        let shown =
            || self.text(selector).ok().filter(|text| parts.iter().all(|part| text.contains(part)));
        wait_for(&format!("{parts:?} in {selector}"), shown)
            .with_context(|| format!("the page shows {:?}", self.text("body")))
    }

    /// Waits for an element that matches `xpath`, and clicks it with the mouse.
    pub fn click(&self, xpath: &str) -> Result<()> {
        let click = || {
            let found =
                self.call("element", Some(&json!({"using": "xpath", "value": xpath}))).ok()?;
            self.call(&format!("element/{}/click", found[ELEMENT].as_str()?), Some(&json!({}))).ok()
        };
        wait_for(xpath, click)
            .map(drop)
            .with_context(|| format!("the page shows {:?}", self.text("body")))
    }

    /// Presses each of `keys`, wherever the focus is.
    pub fn press(&self, keys: &str) -> Result<()> {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard =
            json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Value>()});
        self.call("actions", Some(&json!({"actions": [keyboard]}))).map(drop)
    }

    /// The errors in the console since the last call, such as exceptions and refused resources.
    pub fn take_errors(&self) -> Result<Vec<String>> {
        let entries = self.call("se/log", Some(&json!({"type": "browser"})))?;
        Ok(entries.as_array().into_iter().flatten().map(|own| own["message"].to_string()).collect())
    }

    fn call(&self, path: &str, body: Option<&Value>) -> Result<Value> {
        let url = format!("{}/{path}", self.session);
        let mut response = match body {
            Some(body) => self.agent.post(url).send(body.to_string())?,
            None => self.agent.get(url).call()?,
        };
        let mut answer: Value = serde_json::from_str(&response.body_mut().read_to_string()?)?;
        ensure!(response.status().is_success(), "{path}: {}", answer["value"]["message"]);
        Ok(answer["value"].take())
    }
}
