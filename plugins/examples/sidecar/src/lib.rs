//! Keeps the `proxy` container of each Deployment that is labelled `example.com/sidecar` on the
//! tag of the `proxy` stream that the label names.

use tagwire_sdk::{Description, Handles, Inputs, Kind, Object, Plan, Reactor, Result, StreamTag};

const LABEL: &str = "example.com/sidecar";

#[derive(Default, serde::Deserialize)]
struct Sidecar;

impl Reactor for Sidecar {
    fn describe(&self) -> Result<Description> {
        let deployments = Handles::new(Kind::DEPLOYMENT).labelled(LABEL);
        Ok(Description::new("sidecar", "1.0.0").handles(deployments))
    }

    fn react(&self, object: &Object, inputs: &Inputs, plan: &mut Plan) -> Result<()> {
        let source = StreamTag::new(&format!("proxy:{}", object.label(LABEL).unwrap_or_default()));
        if let Some(proxy) = object.pod_spec().and_then(|pod| pod.container("proxy"))
            && let Some(tag) = inputs.image_of(&source)
        {
            plan.set_image(&proxy.image_path, &tag.image).because(source.to_string());
        }
        Ok(())
    }
}

tagwire_sdk::export!(Sidecar);
