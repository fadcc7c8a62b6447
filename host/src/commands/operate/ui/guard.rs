//! Keeps other sites and other users of this machine away from the page's rights.

use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::{
    body::to_bytes,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{Failure, MAX_BODY_BYTES};

/// The page loads nothing from elsewhere, cannot be framed, and cannot turn text into markup.
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(super) struct Guard {
    hosts: [String; 2],
    authorization: String,
}

impl Guard {
    pub(super) fn new(port: u16, token: &str) -> Self {
        let hosts = ["127.0.0.1", "localhost"].map(|name| format!("{name}:{port}"));
        Self { hosts, authorization: format!("Bearer {token}") }
    }

    fn admit(&self, method: &Method, path: &str, headers: &HeaderMap) -> Result<(), Failure> {
        let value = |name| headers.get(name).map(HeaderValue::as_bytes);
        let refuse = |code, cause: &str| Err(Failure(code, cause.into()));
        // Any other name may be a site's own, pointed at loopback.
        let Some(host) = self.hosts.iter().find(|own| value(header::HOST) == Some(own.as_bytes()))
        else {
            return refuse(StatusCode::MISDIRECTED_REQUEST, "this is not the page's address");
        };
        // A browser names the origin of every request that can change something.
        let is_ours = |origin: &[u8]| origin.strip_prefix(b"http://") == Some(host.as_bytes());
        if !value(header::ORIGIN).map_or(method == Method::GET, is_ours) {
            return refuse(StatusCode::FORBIDDEN, "only tagwire's own page may ask this");
        }
        let given = value(header::AUTHORIZATION).unwrap_or_default();
        if path.starts_with("/api/")
            && verify_slices_are_equal(given, self.authorization.as_bytes()).is_err()
        {
            return refuse(
                StatusCode::UNAUTHORIZED,
                "open the address that `tagwire ui` has printed",
            );
        }
        Ok(())
    }
}

pub(super) async fn check(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.admit(request.method(), request.uri().path(), request.headers())
    {
        Ok(()) => next.run(request).await,
        Err(failure) => {
            // An unread body would end the connection, perhaps before the client has seen the refusal.
            _ = to_bytes(request.into_body(), MAX_BODY_BYTES).await;
            failure.into_response()
        }
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}
