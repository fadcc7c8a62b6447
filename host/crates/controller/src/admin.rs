//! The HTTP endpoints for probes and for Prometheus.
//!
//! They are served on a thread of their own. The probes take no lock that the controller's work
//! holds, so they answer however busy it is.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use tagwire_engine::{Leadership, store::Store};
use tagwire_k8s::Api;
use tagwire_metrics::{Metrics, Sample};
use tagwire_server::{Limits, Server};
use tokio::{
    net::TcpListener,
    sync::{Mutex, watch},
    task::spawn_blocking,
};

use crate::{liveness::Liveness, sources::LiveSources};

/// Whether the plugins are loaded, and each watch has either listed its objects or been refused.
#[derive(Clone, Default)]
pub(crate) struct Readiness(watch::Sender<bool>);

impl Readiness {
    /// Sets the readiness, and returns the previous value.
    pub(crate) fn set(&self, is_ready: bool) -> bool {
        self.0.send_replace(is_ready)
    }

    pub(crate) fn get(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) async fn wait(&self) {
        _ = self.0.subscribe().wait_for(|is_ready| *is_ready).await;
    }
}

/// The server for `/healthz`, `/readyz` and `/metrics`.
pub struct Admin {
    pub(crate) liveness: Liveness,
    pub(crate) readiness: Readiness,
    pub(crate) leadership: Leadership,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) store: Arc<Store>,
    pub(crate) sources: Arc<LiveSources>,
    pub(crate) api: Api,
    /// Held during a scrape, so that any number of them take one thread.
    pub(crate) scrape: Arc<Mutex<()>>,
}

impl Admin {
    /// Serves the three endpoints on `listener`.
    pub async fn serve(self, listener: TcpListener, limits: Limits) -> Infallible {
        let server = Server::new("admin", limits, Arc::clone(&self.metrics));
        let routes = Router::new()
            .route("/healthz", get(liveness))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics));
        server.serve(listener, routes.with_state(Arc::new(self))).await
    }

    /// Blocks while the store is locked.
    fn render_metrics(&self) -> Option<String> {
        let (plugins, triggers_queued) = self.store.sample();
        let sample = Sample {
            plugins,
            rollouts: self.store.sample_rollouts(),
            triggers_queued,
            registry_inputs: self.sources.count(),
            poll_overruns: self.sources.overruns(),
            is_leading: self.leadership.is_leading(),
            times_throttled: self.api.times_throttled(),
        };
        self.metrics.render(&sample).ok()
    }
}

async fn liveness(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    if admin.liveness.check() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::INTERNAL_SERVER_ERROR, "the controller's main thread is stuck\n")
    }
}

async fn readiness(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    if admin.readiness.get() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n")
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    let scrape = Arc::clone(&admin.scrape).lock_owned().await;
    let text = spawn_blocking(move || {
        let _scrape = scrape;
        admin.render_metrics()
    });
    let content_type =
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    let text = text.await.ok().flatten();
    text.map(|text| (content_type, text)).ok_or(StatusCode::INTERNAL_SERVER_ERROR)
}
