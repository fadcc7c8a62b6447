//! `require.signedBy` and `require.attestations`: an image goes in only by a digest that an accepted
//! signer has signed.

use std::sync::Arc;

use async_trait::async_trait;
use tagwire_core::{
    event::Event,
    input::{ObjectionKind, Reading, RegistryOptions, Repository, Subject},
    plan::NewImage,
    policy::Policy,
    signature::{SignatureQuery, Signers, Verification, Wanted},
};
use tagwire_reference::Reference;

use super::{Check, Interruption, Proposal, Verdict};
use crate::reconcile::EarlierImage;

pub(super) struct Signature;

#[async_trait]
impl Check for Signature {
    fn name(&self) -> &'static str {
        "signature"
    }

    fn concerns(&self, proposal: &Proposal<'_>, new: &NewImage) -> bool {
        proposal.requires(new, |own| own.signed_by.is_some())
    }

    async fn check(&self, proposal: &Proposal<'_>) -> Result<Verdict, Interruption> {
        let (reconcile, mut asked) = (proposal.reconcile, Vec::new());
        for new in proposal.new_images() {
            for policy in proposal.policies.covering(&new.used.image) {
                let Some(signers) = &policy.spec.require.signed_by else { continue };
                let Some((repository, digest)) = written_digest(new, &proposal.diff.uses) else {
                    let event = not_pinned(&new.used.image, policy);
                    return Ok(Verdict::object(&new.used.image, ObjectionKind::Pending, event));
                };
                let wanted = Wanted::Proof(policy.spec.require.attestations.clone());
                let query = Arc::new(SignatureQuery { digest, signers: signers.clone(), wanted });
                // An image from an ImageStream has not been read from its registry by any plugin.
                let options = reconcile.inputs.options_for(&repository);
                let options = options.unwrap_or_else(|| RegistryOptions::of(&new.used.pod));
                let reading =
                    reconcile.read_registry(repository, Subject::Signatures(query), &options);
                asked.push((new, policy, signers, reading));
            }
        }
        reconcile.wait_for_sources()?;

        for (new, policy, signers, reading) in asked {
            if let Some((kind, event)) = judge(proposal, new, (policy, signers), reading) {
                return Ok(Verdict::object(&new.used.image, kind, event));
            }
        }
        Ok(Verdict::Allow)
    }
}

/// The digest of `new`, if the plan writes it. A field may hold just the tag, as in Helm values, if a
/// field beside it gets the digest.
fn written_digest(new: &NewImage, all: &[NewImage]) -> Option<(Repository, String)> {
    let image: Reference = new.used.image.parse().ok()?;
    let digest = image.digest()?;
    let hex = digest.rsplit(':').next()?;
    let is_written = new.field.as_ref().is_none_or(|own| {
        let of_the_image = all.iter().filter(|other| other.used.image == new.used.image);
        of_the_image.filter_map(|other| other.field.as_ref()).any(|field| {
            field.path.parent() == own.path.parent()
                && field.after.as_str().is_some_and(|text| text.contains(hex))
        })
    });
    is_written.then(|| ((&image).into(), digest.to_owned()))
}

fn not_pinned(image: &str, policy: &Policy) -> Event {
    let cause = format!(
        "{image} would be written without its digest, so its tag could move after the signature \
         that {} requires has been verified",
        policy.key
    );
    Event::warning("ImageNotPinned", &cause).with_remedy(
        "follow it with tagwire.dev/follow or an imported ImageStream tag, which write digests",
    )
}

fn judge(
    proposal: &Proposal<'_>,
    new: &NewImage,
    (policy, signers): (&Policy, &Signers),
    reading: Reading,
) -> Option<(ObjectionKind, Event)> {
    let image = &new.used.image;
    let found = match reading {
        Reading::Present(json) => Verification::from_reading(&json.to_string())
            .ok_or_else(|| "the answer is malformed".into()),
        Reading::Unknown(problem) => Err(problem.message),
        Reading::Absent(_) => {
            let event = Event::warning("ImageMissing", &format!("{image} is not in the registry"));
            return Some((
                ObjectionKind::Refused,
                event.with_remedy("it is taken once it is pushed"),
            ));
        }
    };
    let verification = match found {
        Ok(verification) => verification,
        Err(cause) => {
            let cause = format!("{image} waits until its signature can be checked: {cause}");
            return Some((ObjectionKind::Pending, Event::warning("ImageUnreadable", &cause)));
        }
    };
    if let Some(signer) = verification.accepted_signer() {
        proposal.reconcile.note_signer(image, signer);
        return None;
    }

    offer_earlier_images(proposal, new);
    let (kind, reason) = match verification {
        Verification { has_invalid: true, .. } => (ObjectionKind::Refused, "SignatureInvalid"),
        Verification { signer: None, .. } => (ObjectionKind::Waiting, "ImageUnsigned"),
        Verification { signer: Some(_), .. } => (ObjectionKind::Waiting, "AttestationMissing"),
    };
    let event = Event::warning(reason, &format!("{image} {}", verification.describe(signers)));
    Some((
        kind,
        event.with_remedy(&format!("it is taken once it has what {} requires", policy.key)),
    ))
}

/// If a tag moves faster than its images are signed, its newest never passes. So each unsigned image
/// is recorded, and the earlier ones are tried in its place.
fn offer_earlier_images(proposal: &Proposal<'_>, new: &NewImage) {
    let (reconcile, image) = (proposal.reconcile, &new.used.image);
    let Ok(stored) = reconcile.image_record(&proposal.object.key().namespace, image) else {
        return;
    };
    if stored.record.find(image).is_none() {
        reconcile.sight(new);
    }
    let known = stored.record.images.iter().map(|own| EarlierImage::of(own, true));
    reconcile.offer_instead(proposal, new, known.collect());
}
