//! A real image registry on loopback, and enough of its API to push.

mod image;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::header;

use self::image::Blob;
pub(crate) use self::image::Image;
use crate::credentials::certify_loopback;
use crate::port::Port;
use crate::programs::find_on_path;
use crate::scratch::Scratch;
use crate::{Process, http, skip};

/// Somebody who can log in to a private [`Registry`].
#[derive(Clone, Copy, Debug)]
pub struct User {
    /// The name.
    pub name: &'static str,
    /// The password.
    pub password: &'static str,
    /// The password's bcrypt hash, the only form that the registry takes.
    hash: &'static str,
}

impl User {
    /// Admitted from the start.
    pub const FIRST: Self = Self {
        name: "robot",
        password: "shop-password",
        hash: "$2b$04$Q3ACBwAvRgdbWfvHVXB21u39pQdIaXryMFqRDT6X4B7HZ8b.fzIb.",
    };
    /// The same name with another password, for [`Registry::admit_only`].
    pub const ROTATED: Self = Self {
        name: "robot",
        password: "lab-password",
        hash: "$2b$04$bwd4YGLvni4DTMIL6T0bluECBtsM2wCU/RpNXXxvfXEZaL4zB0CFy",
    };
    const PUSHER: Self = Self { name: "pusher", ..Self::FIRST };

    /// `NAME:PASSWORD` in base64.
    pub fn auth(self) -> String {
        BASE64_STANDARD.encode(format!("{}:{}", self.name, self.password))
    }
}

/// How a [`Registry`] is set up. By default it speaks plain HTTP and asks for no credentials.
#[derive(Clone, Debug, Default)]
pub struct RegistryOptions {
    /// Speak HTTPS, with a certificate from [`Registry::authority`].
    pub tls: bool,
    /// Ask for a password.
    pub private: bool,
    /// A URL to notify of each push.
    pub notify: Option<String>,
}

/// The distribution project's registry, which Debian calls `docker-registry`.
#[derive(Debug)]
pub struct Registry {
    process: Option<Process>,
    port: Port,
    scheme: &'static str,
    agent: Agent,
    pushes: AtomicU64,
    scratch: Scratch,
}

impl Registry {
    /// Where the program is. The error says what to install.
    pub fn program() -> Result<PathBuf> {
        let found = ["docker-registry", "registry"].into_iter().find_map(find_on_path);
        found.context("no registry is installed; Debian's package is docker-registry")
    }

    /// Starts one, or else [skips](skip) the test.
    pub fn start_or_skip(options: &RegistryOptions) -> Result<Option<Self>> {
        match Self::program() {
            Ok(_) => Self::start(options).map(Some),
            Err(reason) => {
                skip(&reason.to_string());
                Ok(None)
            }
        }
    }

    /// Starts one, and waits until it answers.
    pub fn start(options: &RegistryOptions) -> Result<Self> {
        let (scratch, port) = (Scratch::new()?, Port::reserve()?);
        let authority = certify_loopback(&scratch)?;
        scratch.write("ca.crt", &authority)?;
        admit_only(&scratch, User::FIRST)?;

        let mut config = json!({
            "version": "0.1",
            "log": {"level": "error"},
            "http": {"addr": address(&port)},
            "storage": {"filesystem": {"rootdirectory": "storage"}},
        });
        if options.tls {
            config["http"]["tls"] = json!({"certificate": "server.crt", "key": "server.key"});
        }
        if options.private {
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": "htpasswd"}});
        }
        if let Some(url) = &options.notify {
            let endpoint =
                json!({"name": "tagwire", "url": url, "timeout": "5s", "backoff": "100ms"});
            config["notifications"] = json!({"endpoints": [endpoint]});
        }
        scratch.write("registry.json", config.to_string())?;

        let scheme = if options.tls { "https" } else { "http" };
        let agent = http::loopback().tls_config(http::trusting(&authority)?).build().new_agent();
        let mut registry =
            Self { process: None, port, scheme, agent, pushes: AtomicU64::new(0), scratch };
        registry.resume()?;
        Ok(registry)
    }

    /// Kills it, as an outage would.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it again, with the same address and content.
    pub fn resume(&mut self) -> Result<()> {
        let mut command = Command::new(Self::program()?);
        command.args(["serve", "registry.json"]);
        let (url, agent) = (format!("{}://{}/", self.scheme, self.address()), &self.agent);
        let process = self.process.insert(self.scratch.spawn("registry", command)?);
        process.wait_until_ready(|| Ok(agent.get(&url).call().map(drop)?))
    }

    /// The file that holds the manifest or the blob with this digest.
    pub fn blob_file(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        let blobs = self.scratch.path().join("storage/docker/registry/v2/blobs/sha256");
        blobs.join(&hex[..2]).join(hex).join("data")
    }

    /// `host:port`.
    pub fn address(&self) -> String {
        address(&self.port)
    }

    /// The PEM file of the authority behind its certificate.
    pub fn authority(&self) -> PathBuf {
        self.scratch.path().join("ca.crt")
    }

    /// Replaces the user that a private registry admits.
    pub fn admit_only(&self, user: User) -> Result<()> {
        admit_only(&self.scratch, user)
    }

    /// How many lines of its access log contain all of `parts`.
    pub fn requests(&self, parts: &[&str]) -> usize {
        self.log().lines().filter(|line| parts.iter().all(|part| line.contains(part))).count()
    }

    /// The repository of each request that containerd has made, in order, with repeats left out.
    pub fn pulled_repositories(&self) -> Vec<String> {
        let log = self.log();
        let mut repositories: Vec<_> = (log.lines().filter(|line| line.contains("\"containerd/")))
            .filter_map(|line| line.split_once(" /v2/")?.1.split_once('/'))
            .map(|(repository, _)| repository.to_owned())
            .collect();
        repositories.dedup();
        repositories
    }

    /// Pushes a new image with no files, and returns `host:port/repository:tag@digest`.
    pub fn push(&self, repository: &str, tag: &str) -> Result<String> {
        let image = self.new_image()?;
        Ok(format!("{}@{}", self.push_image(&image, repository, tag)?, image.manifest.digest()))
    }

    /// The same, but `prepare` is given the image by its digest before it gets the tag.
    pub fn push_prepared(
        &self,
        repository: &str,
        tag: &str,
        prepare: impl FnOnce(&str) -> Result<()>,
    ) -> Result<String> {
        let image = self.new_image()?;
        let digest = image.manifest.digest();
        self.push_image(&image, repository, &digest)?;
        prepare(&format!("{}/{repository}@{digest}", self.address()))?;
        Ok(format!("{}@{digest}", self.put_manifest(&image.manifest, repository, tag)?))
    }

    /// Like [`Self::push`], for a multi-platform index. The digest is the index's.
    pub fn push_index(&self, repository: &str, tag: &str) -> Result<String> {
        self.push_index_of(repository, tag, &[json!({})])
    }

    /// Pushes an index with one image for each of `configs`. Each has the members, such as
    /// `architecture`, in which that image's configuration differs from the usual one.
    pub fn push_index_of(&self, repository: &str, tag: &str, configs: &[Value]) -> Result<String> {
        let images = configs.iter().map(|config| self.new_image()?.configured(config));
        let images: Vec<_> = images.collect::<Result<_>>()?;
        for image in &images {
            self.push_image(image, repository, &image.manifest.digest())?;
        }
        let index = Image::index(&images)?;
        Ok(format!("{}@{}", self.put_manifest(&index, repository, tag)?, index.digest()))
    }

    /// Pushes one new image under each of `tags`.
    pub fn push_tags(&self, repository: &str, tags: &[String]) -> Result<()> {
        let image = self.new_image()?;
        self.push_image(&image, repository, &image.manifest.digest())?;
        tags.iter()
            .try_for_each(|tag| self.put_manifest(&image.manifest, repository, tag).map(drop))
    }

    /// Pushes the one image in an OCI layout's tar file.
    pub fn push_archive(&self, archive: &Path, repository: &str, tag: &str) -> Result<String> {
        self.push_image(&Image::from_archive(archive)?, repository, tag)
    }

    /// Stores `bytes`, and returns their descriptor.
    pub fn push_blob(
        &self,
        repository: &str,
        media_type: &'static str,
        bytes: Vec<u8>,
    ) -> Result<Value> {
        let blob = Blob { media_type, bytes };
        self.upload(repository, &blob)?;
        Ok(json!({"mediaType": media_type, "digest": blob.digest(), "size": blob.bytes.len()}))
    }

    /// Stores any OCI manifest or index under `tag`, or else under its digest. Returns its descriptor.
    pub fn push_manifest(
        &self,
        repository: &str,
        tag: Option<&str>,
        manifest: &Value,
    ) -> Result<Value> {
        let media_type =
            if manifest["manifests"].is_array() { image::INDEX } else { image::MANIFEST };
        let blob = Blob { media_type, bytes: manifest.to_string().into() };
        self.put_manifest(&blob, repository, tag.unwrap_or(&blob.digest()))?;
        Ok(json!({"mediaType": media_type, "digest": blob.digest(), "size": blob.bytes.len()}))
    }

    /// Gets a path below a repository, such as `manifests/latest`.
    pub fn get(&self, repository: &str, path: &str) -> Result<Vec<u8>> {
        let request = as_pusher(self.agent.get(self.url(repository, path)));
        let accepted = format!("{}, {}", image::MANIFEST, image::INDEX);
        Ok(request.header(header::ACCEPT, accepted).call()?.body_mut().read_to_vec()?)
    }

    /// Returns `host:port/repository:tag`.
    pub(crate) fn push_image(&self, image: &Image, repository: &str, tag: &str) -> Result<String> {
        let push = || {
            self.upload(repository, &image.layer)?;
            self.upload(repository, &image.config)?;
            self.put_manifest(&image.manifest, repository, tag)
        };
        push().with_context(|| format!("pushing {repository}:{tag}"))
    }

    fn log(&self) -> String {
        self.process.as_ref().map(Process::log).unwrap_or_default()
    }

    fn new_image(&self) -> Result<Image> {
        Image::empty(&self.pushes.fetch_add(1, Ordering::Relaxed).to_string())
    }

    fn put_manifest(&self, manifest: &Blob, repository: &str, tag: &str) -> Result<String> {
        let request = self.agent.put(self.url(repository, &format!("manifests/{tag}")));
        as_pusher(request).content_type(manifest.media_type).send(&manifest.bytes)?;
        Ok(format!("{}/{repository}:{tag}", self.address()))
    }

    fn upload(&self, repository: &str, blob: &Blob) -> Result<()> {
        let opened =
            as_pusher(self.agent.post(self.url(repository, "blobs/uploads/"))).send_empty()?;
        let location =
            opened.headers().get(header::LOCATION).context("the upload has no location")?;
        as_pusher(self.agent.put(location.to_str()?))
            .query("digest", blob.digest())
            .content_type("application/octet-stream")
            .send(&blob.bytes)?;
        Ok(())
    }

    fn url(&self, repository: &str, rest: &str) -> String {
        format!("{}://{}/v2/{repository}/{rest}", self.scheme, self.address())
    }
}

fn as_pusher<B>(request: ureq::RequestBuilder<B>) -> ureq::RequestBuilder<B> {
    request.header(header::AUTHORIZATION, format!("Basic {}", User::PUSHER.auth()))
}

/// By a rename, since the registry reads the file again whenever it has changed.
fn admit_only(scratch: &Scratch, user: User) -> Result<()> {
    let lines = [User::PUSHER, user].map(|user| format!("{}:{}\n", user.name, user.hash));
    Ok(std::fs::rename(
        scratch.write("htpasswd.new", lines.concat())?,
        scratch.path().join("htpasswd"),
    )?)
}

/// containerd pulls from a loopback address over plain HTTP without being told to.
fn address(port: &Port) -> String {
    format!("127.0.0.1:{}", port.number())
}
