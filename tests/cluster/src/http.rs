//! HTTP settings for the servers that this crate starts.

use std::time::Duration;

use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// The API server's own limit for a request.
const TIMEOUT: Duration = Duration::from_mins(1);

/// Ignores `HTTPS_PROXY` and its kin, since a proxy cannot reach our loopback.
pub(crate) fn loopback() -> ConfigBuilder<AgentScope> {
    Agent::config_builder().proxy(None).timeout_global(Some(TIMEOUT))
}

/// Trusts the authority in this PEM text, and no other.
pub(crate) fn trusting(authority: &str) -> anyhow::Result<TlsConfig> {
    let authority = Certificate::from_pem(authority.as_bytes())?;
    Ok(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[authority])).build())
}
