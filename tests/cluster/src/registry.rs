//! An image registry on loopback, and enough of its API to push.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;
use ureq::Agent;
use ureq::http::header;

use super::image::{Blob, Image};
use crate::port::Port;
use crate::scratch::Scratch;
use crate::{Process, http};

pub(super) struct Registry {
    _process: Process,
    port: Port,
    agent: Agent,
}

impl Registry {
    pub(super) fn start(program: &Path, scratch: &Scratch) -> Result<Self> {
        let port = Port::reserve()?;
        let address = address(&port);
        let config = json!({
            "version": "0.1",
            "http": {"addr": address},
            "storage": {"filesystem": {"rootdirectory": "registry"}},
        });
        let mut command = Command::new(program);
        command.arg("serve").arg(scratch.write("registry.json", config.to_string())?);
        let mut process = scratch.spawn("registry", command)?;

        let agent = http::loopback().build().new_agent();
        process.wait_until_ready(|| {
            agent.get(format!("http://{address}/v2/")).call()?;
            Ok(())
        })?;
        Ok(Self { _process: process, port, agent })
    }

    pub(super) fn address(&self) -> String {
        address(&self.port)
    }

    /// Returns the image's reference.
    pub(super) fn push(&self, image: &Image, repository: &str, tag: &str) -> Result<String> {
        let reference = format!("{}/{repository}:{tag}", self.address());
        let url = format!("http://{}/v2/{repository}", self.address());
        let push = || -> Result<()> {
            self.upload(&url, &image.layer)?;
            self.upload(&url, &image.config)?;
            self.agent
                .put(format!("{url}/manifests/{tag}"))
                .content_type(image.manifest.media_type)
                .send(&image.manifest.bytes)?;
            Ok(())
        };
        push().with_context(|| format!("pushing {reference}"))?;
        Ok(reference)
    }

    fn upload(&self, repository_url: &str, blob: &Blob) -> Result<()> {
        let uploads = format!("{repository_url}/blobs/uploads/");
        let opened = self.agent.post(uploads).send_empty()?;
        let location = opened.headers().get(header::LOCATION);
        self.agent
            .put(location.context("the upload has no location")?.to_str()?)
            .query("digest", blob.digest())
            .content_type("application/octet-stream")
            .send(&blob.bytes)?;
        Ok(())
    }
}

/// containerd pulls from a loopback address over plain HTTP without being told to.
fn address(port: &Port) -> String {
    format!("127.0.0.1:{}", port.number())
}
