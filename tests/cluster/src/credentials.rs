//! Certificates, keys and tokens, made afresh for each control plane.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::Api;
use crate::scratch::Scratch;

/// The user with every right.
pub(crate) const ADMIN: &str = "admin";
/// The user with no rights until a test grants some.
const TAGWIRE: &str = "tagwire";

/// The API server's flags for the files that [`Credentials::create`] writes into its folder.
pub(crate) const API_SERVER_FLAGS: [&str; 5] = [
    "--tls-cert-file=server.crt",
    "--tls-private-key-file=server.key",
    "--service-account-key-file=service-accounts.pub",
    "--service-account-signing-key-file=service-accounts.key",
    "--token-auth-file=tokens.csv",
];

/// What clients need in order to trust the API server and be trusted by it.
pub(crate) struct Credentials {
    authority_pem: String,
    authority_file: PathBuf,
    admin_token: String,
    tagwire_token: String,
}

impl Credentials {
    pub(crate) fn create(scratch: &Scratch) -> Result<Self> {
        let authority_pem = certify_loopback(scratch)?;

        let signing_key = KeyPair::generate()?;
        scratch.write("service-accounts.key", signing_key.serialize_pem())?;
        scratch.write("service-accounts.pub", signing_key.public_key_pem())?;

        let (admin_token, tagwire_token) = (random_token()?, random_token()?);
        scratch.write(
            "tokens.csv",
            format!(
                "{admin_token},{ADMIN},{ADMIN},system:masters\n\
                 {tagwire_token},{TAGWIRE},{TAGWIRE}\n"
            ),
        )?;

        Ok(Self {
            authority_file: scratch.write("ca.crt", &authority_pem)?,
            authority_pem,
            admin_token,
            tagwire_token,
        })
    }

    pub(crate) fn admin_api(&self, port: u16) -> Result<Api> {
        Api::new(port, &self.authority_pem, &self.admin_token)
    }

    /// The text of a kubeconfig for `user` at 127.0.0.1:`port`, or `None` for an unknown user.
    pub(crate) fn kubeconfig(&self, user: &str, port: u16) -> Option<String> {
        let token = match user {
            ADMIN => &self.admin_token,
            TAGWIRE => &self.tagwire_token,
            _ => return None,
        };
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": {
                "server": format!("https://127.0.0.1:{port}"),
                "certificate-authority": self.authority_file.to_string_lossy(),
            }}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
            "current-context": "local",
        });
        Some(format!("{kubeconfig:#}\n"))
    }
}

/// Writes `server.crt` and `server.key`, and returns the new authority that signed them, as PEM.
pub(crate) fn certify_loopback(scratch: &Scratch) -> Result<String> {
    let (authority, key) = (certificate_authority()?, KeyPair::generate()?);
    let server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?
        .signed_by(&key, &authority)?;
    scratch.write("server.crt", server.pem())?;
    scratch.write("server.key", key.serialize_pem())?;
    Ok(authority.pem())
}

fn certificate_authority() -> Result<CertifiedIssuer<'static, KeyPair>> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "tagwire test authority");
    Ok(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?)
}

fn random_token() -> Result<String> {
    let mut bytes = [0; 16];
    File::open("/dev/urandom")
        .and_then(|mut source| source.read_exact(&mut bytes))
        .context("reading /dev/urandom")?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}
