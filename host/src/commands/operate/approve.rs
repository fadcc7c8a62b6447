//! `tagwire approve`.

use anyhow::{bail, ensure};
use kube::core::DynamicObject;
use serde::Deserialize;
use tagwire_core::{
    ApiError,
    directive::{
        AWAITING_APPROVAL, Action, Directive, DirectiveObject, DirectiveSpec, ImagePattern, Target,
    },
    inquiry::{InquirySpec, ObjectStatus},
    object::Object,
};
use tagwire_k8s::Api;

use super::{
    describe,
    directives::Directives,
    explain_missing_crds,
    inquire::Inquirer,
    targets::{Targets, fetch},
    undo_hint,
};
use crate::{flags::cluster::ClusterArgs, output::say};

/// An object's approval keeps up to this many images, so that approvals for several of its
/// containers can accumulate.
const IMAGES_KEPT: usize = 16;

/// The most objects in an answer that is not in pages.
const UNPAGED_ROWS: usize = 200;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The reason, which is kept with the approval
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    reason: String,

    #[command(flatten)]
    targets: Targets,
}

struct Approver<'a> {
    api: &'a Api,
    cluster: &'a ClusterArgs,
    user: &'a str,
    reason: &'a str,
}

pub(super) async fn run(Args { reason, targets }: Args) -> anyhow::Result<()> {
    let ((api, namespace), cluster) = (targets.connect().await?, &targets.place.cluster);
    let objects = targets.named(&api, &namespace).await?;
    let (image, directives) =
        (targets.image(&api, &namespace).await?, Directives::new(&api, cluster).await);
    let approver = Approver { api: &api, cluster, user: &directives.user, reason: &reason };

    if objects.is_empty() && image.is_some() {
        let spec = targets.spec(Action::Approve, None, image.as_ref());
        return directives.create("Approved", &namespace, &DirectiveSpec { reason, ..spec }).await;
    } else if objects.is_empty() {
        let selector = targets.selector.clone().unwrap_or_default();
        return approve_waiting_images(
            &approver,
            &namespace,
            InquirySpec { selector, ..InquirySpec::default() },
        )
        .await;
    }
    for object in &objects {
        if let Some(image) = &image {
            approve(&approver, object, vec![image.clone()]).await?;
        } else {
            let question =
                InquirySpec { target: Some(Target::of(object.key())), ..InquirySpec::default() };
            approve_waiting_images(&approver, &object.key().namespace, question).await?;
        }
    }
    Ok(())
}

/// Approves the images that are waiting for approval. Only the controller knows which they are, so
/// this sends an inquiry.
async fn approve_waiting_images(
    approver: &Approver<'_>,
    namespace: &str,
    inquiry_spec: InquirySpec,
) -> anyhow::Result<()> {
    let api = approver.api;
    let answers = Inquirer::patient(api, namespace).list(inquiry_spec, false).await?;
    let awaits_approval = |status: &&ObjectStatus| {
        status.reasons.iter().any(|reason| reason.reason == AWAITING_APPROVAL.as_str())
    };
    let waiting: Vec<_> =
        answers.values().flat_map(|answer| &answer.objects).filter(awaits_approval).collect();
    for ObjectStatus { object, proposed, .. } in &waiting {
        let object = fetch(api, &api.discover(&object.kind).await?, object).await?;
        approve(
            approver,
            &object,
            proposed.iter().map(|image| image.parse()).collect::<Result<_, _>>()?,
        )
        .await?;
    }
    // An older controller sends no pages.
    ensure!(
        answers.values().all(|answer| answer.omitted == 0 || answer.objects.len() != UNPAGED_ROWS),
        "more may be waiting than one answer holds; run this again"
    );
    ensure!(!waiting.is_empty(), "nothing there is waiting for approval");
    Ok(())
}

async fn approve(
    approver: &Approver<'_>,
    object: &Object,
    images: Vec<ImagePattern>,
) -> anyhow::Result<()> {
    let Approver { api, cluster, user, reason } = *approver;
    let (key, uid) = (object.key(), object.uid());
    let spec = DirectiveSpec {
        target: Some(Target { uid: Some(uid.to_owned()), ..Target::of(key) }),
        images,
        reason: reason.to_owned(),
        created_by: user.to_owned(),
        ..DirectiveSpec::new(Action::Approve)
    };
    let (directives, name) = (api.typed::<DirectiveObject>(&key.namespace), spec.name());
    // The existing approval is read untyped, so that it is replaced even if an edit has made it
    // invalid.
    let old = api
        .typed_as::<DynamicObject>(&Directive::resource(&key.namespace), &key.namespace)
        .get(&name)
        .await?;

    let mut merged = DirectiveObject::new(&name, spec.clone());
    let earlier = old
        .as_ref()
        .and_then(|old| Vec::<ImagePattern>::deserialize(&old.data["spec"]["images"]).ok());
    let room = IMAGES_KEPT.saturating_sub(spec.images.len());
    merged.spec.images.extend(
        earlier.into_iter().flatten().filter(|image| !spec.images.contains(image)).take(room),
    );
    // The approval is garbage-collected with its object.
    merged.metadata.owner_references = Some(vec![key.as_owner(uid)]);
    merged.metadata.resource_version = old.and_then(|old| old.metadata.resource_version);

    let written = match merged.metadata.resource_version {
        Some(_) => directives.replace(&name, &merged).await,
        None => directives.create(&merged).await,
    };
    match written {
        Err(ApiError::Refused { code: 409, .. }) => {
            bail!("somebody else has just approved an image of {key}; try again")
        }
        answer => answer.map_err(explain_missing_crds)?,
    }
    say(&format!("Approved {}", describe(&key.namespace, &spec)))?;
    undo_hint::say_undo(cluster, &undo_hint::removal(&key.namespace, &spec))
}
