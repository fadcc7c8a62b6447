//! Compares a plan with the object, to find the operations that are needed.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use json_patch::{
    AddOperation, PatchOperation, RemoveOperation, ReplaceOperation,
    jsonptr::{Pointer, Token},
};
use serde_json::{Value, json};

use super::{
    Edit, ImageChange, ImageUse, NewImage, Novelty, Operation, Options, Part, Replacement, Request,
    Step, ValueChange, Want, Write, excerpt::excerpt,
};
use crate::object::{Object, Outline};

/// The most new images in one plan, or in one object that it writes.
pub const MAX_NEW_IMAGES: usize = 1000;

/// The part of a plan that the object does not satisfy yet.
#[derive(Debug, Default)]
pub struct Diff {
    /// What to do, in order.
    pub operations: Vec<Operation>,
    /// Every field that the plan sets, whether or not it differs.
    pub claims: Vec<Claim>,
    /// The images that the operations bring into use.
    pub uses: Vec<NewImage>,
    /// The images that the plan sets and the object already has.
    pub in_place: Vec<NewImage>,
    /// Whether the plugin wants the new images approved.
    pub needs_approval: bool,
    /// The images that the plan asks to have pulled.
    pub pulls: Vec<ImageUse>,
}

/// The value that a plugin wants in one field. Claims are compared to detect plugin conflicts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The field.
    pub path: Box<str>,
    /// A hash of the wanted value.
    pub value: u64,
}

impl Diff {
    /// Compares `steps` with `object`. The error names an edit that does not fit the object.
    pub fn new(steps: Vec<Step>, object: &Object) -> Result<Self, String> {
        let mut diff = Self::default();
        let paths = steps.iter().filter_map(|step| match step {
            Step::Edit(edit, _) => Some(&*edit.path),
            _ => None,
        });
        let mut document = match paths.collect::<Vec<_>>() {
            paths if paths.is_empty() => Value::Null,
            paths => excerpt(object.json(), paths)
                .map_err(|error| format!("the object cannot be read: {error}"))?,
        };

        for step in steps {
            match step {
                Step::Event(event) => diff.operations.push(Operation::Event(event)),
                Step::Notify(message) => diff.operations.push(Operation::Notify(message)),
                Step::Pull(image) => diff.pulls.push(*image),
                Step::Request(request, options) => diff.request(request, options),
                Step::Edit(edit, options) => {
                    diff.edit(&edit, options, Part::of(&edit.path, object), &mut document)
                        .map_err(|error| format!("{} cannot be set: {error}", edit.path))?;
                }
            }
        }
        if diff.uses.len() > MAX_NEW_IMAGES {
            return Err(format!("it brings in more than {MAX_NEW_IMAGES} images"));
        }
        diff.join_changes_of_one_field(&document);
        // Read the pod specs last, since the plan may also change placement or pull secrets.
        for new in &mut diff.uses {
            new.find_its_pod(&document);
        }
        diff.drop_repeated_mentions();
        for new in &diff.uses {
            if let Operation::Write(write, _) = &mut diff.operations[new.operation] {
                write.images.extend(ImageChange::of(new));
            }
        }
        Ok(diff)
    }

    /// The images that the plan sets in fields of the object, whether or not they differ.
    pub fn fields(&self) -> impl Iterator<Item = (&NewImage, &Replacement)> {
        self.uses.iter().chain(&self.in_place).filter_map(|new| Some((new, new.field.as_ref()?)))
    }

    /// Whether any write or request is left.
    pub fn changes_anything(&self) -> bool {
        self.operations.iter().any(|operation| operation.options().is_some())
    }

    /// Adds one of the host's own annotations to the first write of the main resource.
    pub fn annotate(&mut self, object: &Outline<'_>, key: &str, value: String) {
        let mut writes = self.operations.iter_mut().filter_map(|operation| match operation {
            Operation::Write(write, _) => Some(write),
            _ => None,
        });
        if let Some(write) = writes.find(|write| write.part == Part::Main) {
            write.annotate(object, key, value);
        }
    }

    /// Whether it patches the object.
    pub fn writes_the_object(&self) -> bool {
        self.operations.iter().any(|operation| matches!(operation, Operation::Write(..)))
    }

    /// Whether it pulls an image, or makes a request other than a patch of the object.
    pub fn acts_elsewhere(&self) -> bool {
        let is_request = |operation| matches!(operation, &Operation::Request(..));
        !self.pulls.is_empty() || self.operations.iter().any(is_request)
    }

    /// Applies `edit` to `document`, and records the write that this needs.
    fn edit(
        &mut self,
        edit: &Edit,
        options: Options,
        part: Part,
        document: &mut Value,
    ) -> Result<(), String> {
        self.claim(edit);
        let operation = operation(edit, document)?;
        let before = operation.is_some().then(|| document.clone());
        json_patch::patch(document, operation.as_slice()).map_err(|error| error.to_string())?;

        let change = ValueChange {
            path: &edit.path,
            before: before.as_ref().unwrap_or(document),
            after: document,
            declared: &options.uses,
            is_image: matches!(edit.want, Want::Image(_)),
            because: &options.because,
        };
        // After an item is removed from a list, its path leads to the next one, which is not new.
        let (in_place, new): (Vec<_>, Vec<_>) = match edit.want {
            Want::Nothing if options.uses.is_empty() => Default::default(),
            _ => change.images().into_iter().partition(NewImage::is_in_place),
        };
        self.in_place.extend(in_place);
        if let Some(operation) = operation {
            let mut write = Write::of(vec![operation]);
            write.part = part;
            let operation = self.write(write, options);
            self.uses.extend(new.into_iter().map(|new| NewImage { operation, ..new }));
        }
        Ok(())
    }

    /// Notes who has signed `image`, for the Event and the history.
    pub fn set_signer(&mut self, image: &str, signer: &str) {
        for new in self.uses.iter_mut().filter(|new| new.used.image == image) {
            new.signer = Some(signer.to_owned());
            if let Some(Operation::Write(write, _)) = self.operations.get_mut(new.operation) {
                let changes = write.images.iter_mut().filter(|change| change.image == image);
                changes.for_each(|change| change.signer.clone_from(&new.signer));
            }
        }
    }

    /// Adds a request, with the images that are judged for the object itself. Those in a `Create`
    /// or a `Patch` are also judged for the object that gets them, but that needs the cluster.
    fn request(&mut self, request: Request, options: Options) {
        let mut uses: Vec<_> = options.uses.iter().map(|used| (used.clone(), false)).collect();
        if let Request::Post { body, .. } = &request {
            for new in ValueChange::of_object(&Value::Null, body, &Options::default()).images() {
                if uses.iter().all(|(used, _)| used.image != new.used.image) {
                    uses.push((new.used, true));
                }
            }
        }
        self.uses.extend(uses.into_iter().map(|(used, is_inferred)| NewImage {
            used,
            field: None,
            because: options.because.clone(),
            operation: self.operations.len(),
            is_inferred,
            novelty: Novelty::New,
            signer: None,
        }));
        self.operations.push(Operation::Request(request, options));
    }

    /// A plan may set a field twice. The first image is still checked, but the field goes from what
    /// the object has to what it has in the `result`.
    fn join_changes_of_one_field(&mut self, result: &Value) {
        for index in 0..self.uses.len() {
            let (earlier, later) = self.uses.split_at_mut(index + 1);
            let new = &mut earlier[index];
            let Some(field) = new.field.take() else { continue };
            self.in_place
                .retain(|own| own.field.as_ref().is_none_or(|own| !own.is_same_as(&field)));
            let mut later = later.iter_mut().filter_map(|own| own.field.as_mut());
            match later.find(|own| own.is_same_as(&field)) {
                Some(next) => next.before = field.before,
                None if field.value_at(result) == field.after
                    || field.before.is_null() && field.is_embedded =>
                {
                    new.field = Some(field);
                }
                None => {}
            }
        }
    }

    /// A plugin may also write the image that it sets into a field of its own bookkeeping.
    fn drop_repeated_mentions(&mut self) {
        if self.uses.iter().any(|new| new.is_inferred) {
            let certain = self.uses.iter().chain(&self.in_place).filter(|new| !new.is_inferred);
            let certain: HashSet<_> = certain.map(|new| new.used.image.clone()).collect();
            self.uses.retain(|new| !new.is_inferred || !certain.contains(&new.used.image));
        }
    }

    fn claim(&mut self, edit: &Edit) {
        let mut hasher = DefaultHasher::new();
        edit.want.to_value().hash(&mut hasher);
        self.claims.retain(|claim| *claim.path != *edit.path.as_str());
        self.claims.push(Claim { path: edit.path.as_str().into(), value: hasher.finish() });
    }

    /// Merges `write` into the previous write, unless a request or a write of the other [`Part`]
    /// has come since. Returns the index of the operation that holds it.
    fn write(&mut self, write: Write, options: Options) -> usize {
        let mut operations = self.operations.iter_mut().enumerate();
        match operations.rfind(|(_, operation)| operation.options().is_some()) {
            Some((index, Operation::Write(open, open_options))) if open.part == write.part => {
                open.patch.extend(write.patch);
                if open_options.has_default_handling() {
                    *open_options = options;
                }
                index
            }
            _ => {
                self.operations.push(Operation::Write(write, options));
                self.operations.len() - 1
            }
        }
    }
}

impl Claim {
    /// Whether both are for one field, and differ.
    pub fn contradicts(&self, other: &Self) -> bool {
        self.path == other.path && self.value != other.value
    }
}

/// The patch operation that gives `document` what `edit` wants, unless it has that already.
fn operation(edit: &Edit, document: &Value) -> Result<Option<PatchOperation>, &'static str> {
    let (parent_path, _) = edit.path.split_back().ok_or("it is the whole object")?;
    let parent = parent_path.resolve(document).ok();
    let current = edit.path.resolve(document).unwrap_or(&Value::Null);
    let value = edit.want.to_value();

    if matches!(edit.want, Want::Image(_)) {
        if !parent.is_some_and(Value::is_object) {
            return Err("there is no object to hold the image");
        }
        if !current.is_string() && !current.is_null() {
            return Err("the field is not a string");
        }
    }
    if *current == value {
        return Ok(None);
    }
    let path = edit.path.clone();
    Ok(Some(match parent {
        _ if value.is_null() => PatchOperation::Remove(RemoveOperation { path }),
        Some(Value::Array(_)) => PatchOperation::Replace(ReplaceOperation { path, value }),
        _ => add(&edit.path, value, document)?,
    }))
}

/// Adds `value` below its nearest ancestor that exists, wrapped in the ones that do not.
fn add(path: &Pointer, value: Value, document: &Value) -> Result<PatchOperation, &'static str> {
    let (mut path, mut value) = (path, value);
    while let Some((parent, key)) = path.split_back() {
        match document.pointer(parent.as_str()) {
            Some(Value::Object(_)) => {
                return Ok(PatchOperation::Add(AddOperation { path: path.to_buf(), value }));
            }
            None | Some(Value::Null) => (path, value) = (parent, json!({key.decoded(): value})),
            Some(Value::Array(_)) => return Err("a list on the way has no such item"),
            Some(_) => break,
        }
    }
    Err("a field on the way is not an object")
}

impl Want {
    /// The API server treats a null field like a missing one, so `Nothing` becomes null.
    fn to_value(&self) -> Value {
        match self {
            Self::Image(image) => image.as_str().into(),
            Self::Value(value) => value.clone(),
            Self::Nothing => Value::Null,
        }
    }
}

impl Part {
    fn of(path: &Pointer, object: &Object) -> Self {
        let in_status = path.first() == Some(Token::new("status"));
        if in_status && object.resource().has_status { Self::Status } else { Self::Main }
    }
}

#[cfg(test)]
mod tests;
