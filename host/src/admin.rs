//! The HTTP endpoints for probes and for Prometheus.

use std::{io, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use tokio::net::TcpListener;

use crate::controller::Controller;

/// Serves `/healthz`, `/readyz` and `/metrics`.
pub async fn serve(listener: TcpListener, controller: Arc<Controller>) -> io::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics));
    axum::serve(listener, routes.with_state(controller)).await
}

async fn readiness(State(controller): State<Arc<Controller>>) -> impl IntoResponse {
    if controller.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n")
    }
}

async fn metrics(State(controller): State<Arc<Controller>>) -> impl IntoResponse {
    let content_type =
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    controller
        .render_metrics()
        .map(|text| (content_type, text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
