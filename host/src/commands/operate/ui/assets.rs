//! The files of the page, which are the same for everybody and hold no data.

use axum::{
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
};

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/ui/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = embed![
    "actions.js",
    "api.js",
    "app.js",
    "dom.js",
    "fleet.js",
    "icon.svg",
    "index.html",
    "parts.js",
    "route.js",
    "style.css",
    "text.js",
    "views/history.js",
    "views/images.js",
    "views/object.js",
    "views/plugins.js",
    "views/repository.js",
    "views/rollouts.js",
    "views/waiting.js",
];

pub(super) async fn serve(uri: Uri) -> Response {
    let name = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        name => name,
    };
    let Some((_, content)) = FILES.iter().find(|(own, _)| *own == name) else {
        return (StatusCode::NOT_FOUND, "there is no such file").into_response();
    };
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, media_type)], *content).into_response()
}
