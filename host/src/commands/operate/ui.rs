//! `tagwire ui`: a web page on loopback that acts with the user's own kubeconfig.
//!
//! The page itself is in `host/ui`. It reads what the commands read, and acts by running them.

mod actions;
mod assets;
mod guard;
mod views;

use std::{io, net::Ipv4Addr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde::Serialize;
use tagwire_core::{ApiError, text::printable_lines};
use tagwire_k8s::Api;
use tokio::net::TcpListener;

use self::guard::Guard;
use super::{
    inquire::{AnswerTimeout, Inquirer, secret},
    targets::Place,
};
use crate::{
    commands::stop_signal,
    flags::cluster::ClusterArgs,
    output::{say, warn},
};

/// With the same port everywhere, an address from a colleague's page opens in yours.
const USUAL_PORT: u16 = 7465;
const MAX_BODY_BYTES: usize = 16 << 10;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The port on 127.0.0.1, or 0 for any [default: 7465, or any if that is taken]
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,

    /// Only print the address. Use this on a shared machine, where others can see a browser's arguments
    #[arg(long)]
    no_open: bool,

    #[command(flatten)]
    timeout: AnswerTimeout,

    #[command(flatten)]
    place: Place,
}

/// What every request needs.
struct Session {
    api: Api,
    cluster: ClusterArgs,
    /// The namespace that the command line has chosen. It is empty for all.
    namespace: Option<String>,
    wait: Duration,
}

impl Session {
    fn inquirer<'a>(&'a self, namespace: &'a str) -> Inquirer<'a> {
        Inquirer { api: &self.api, namespace, wait: self.wait }
    }
}

pub(super) async fn run(Args { port, no_open, timeout, place }: Args) -> anyhow::Result<()> {
    let (cluster, stop) = (place.cluster.pinned(), stop_signal()?);
    let namespace = place.namespace.or(place.all_namespaces.then(String::new));
    let session = Session { api: cluster.connect().await?, cluster, namespace, wait: timeout.wait };
    let listener = listen(port).await.context("cannot listen on that port; see --port")?;
    let (address, token) = (listener.local_addr()?, secret()?);
    // A browser sends no fragment, so the token stays out of requests for the page.
    let url = format!("http://{address}/#token={token}");

    let routes = Router::new()
        .route("/api/session", get(views::session))
        .route("/api/overview", get(views::overview))
        .route("/api/history", get(views::history))
        .route("/api/object", get(views::object))
        .route("/api/preview", post(actions::preview))
        .route("/api/run", post(actions::run))
        .fallback(get(assets::serve))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(
            Arc::new(Guard::new(address.port(), &token)),
            guard::check,
        ))
        .with_state(Arc::new(session));

    say(&format!("tagwire's page is at {url}"))?;
    say("That address acts with your rights, so keep it to yourself. Ctrl-C stops the page.")?;
    if !no_open && let Err(error) = open::that_detached(&url) {
        warn(&[format!(
            "No browser could be opened, so open the address yourself: {}",
            error.kind()
        )]);
    }
    tokio::select! {
        served = axum::serve(listener, routes).into_future() => Ok(served?),
        () = stop => Ok(()),
    }
}

async fn listen(port: Option<u16>) -> io::Result<TcpListener> {
    match TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(USUAL_PORT))).await {
        Err(_) if port.is_none() => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await,
        listener => listener,
    }
}

/// Why a request has failed. The page shows the text, and picks its state by the code.
struct Failure(StatusCode, String);

impl Failure {
    fn bad_request(cause: impl std::fmt::Display) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let code = match error.downcast_ref() {
            Some(ApiError::Refused { code: 403, .. }) => StatusCode::FORBIDDEN,
            Some(ApiError::Refused { code: 404, .. }) => StatusCode::NOT_FOUND,
            Some(_) => StatusCode::BAD_GATEWAY,
            None => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self(code, format!("{error:#}"))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, printable_lines(&self.1)).into_response()
    }
}

fn reply(value: &impl Serialize) -> Result<Response, Failure> {
    Ok(([(header::CONTENT_TYPE, "application/json")], serde_json::to_vec(value)?).into_response())
}
