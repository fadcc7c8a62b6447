// The JSON that `tagwire ui` serves, and the values that the views share.

export interface Key {
  apiVersion: string;
  kind: string;
  namespace: string;
  name: string;
}

export interface Reason {
  reason: string;
  message: string;
  cause: string;
}

export interface Candidate {
  image: string;
  place: string;
  isRefused: boolean;
  why: Reason;
  checks: { name: string; result: "passed" | "stopped" | "not-reached" }[];
}

export interface Place {
  name: string;
  image: string;
  rule: string;
  since: string | null;
}

export interface Status {
  object: Key;
  plugin: string;
  state: string;
  since: string | null;
  reasons: Reason[];
  triggers: { input: string; value: string | null }[];
  unblock: string | null;
  health?: { state: string; reason: string; images: string[]; updated: string };
  policies?: string[];
  places?: Place[];
  candidates?: Candidate[];
  rules?: { key: string; value: string; origin: string }[];
}

export interface Plugin {
  name: string;
  version: string;
  digest: string;
  state: string;
  kinds: { kind: string }[];
  gates: { kind: string }[];
  judgesHealth: boolean;
  grants: Grant[];
  lastError: string | null;
  lastErrorTime?: string;
}

export interface Grant {
  kind: string;
  verbs?: string[];
  fields?: string[];
  post?: string[];
  readIn?: string[];
  canStartPods: boolean;
}

export interface Rollout {
  object: Key;
  spec: { policy: string; image: string };
  status: {
    phase: string;
    message: string;
    wave: number;
    waves: number;
    total: number;
    updated: number;
    healthy: number;
    isStalled: boolean;
    rollsBack: boolean;
    failedOn: string;
    since?: string;
    members: { object: string; wave: number; state: string }[];
  };
}

export interface Directive {
  object: Key;
  covers: string;
  created: string | null;
  spec: { action: string; images?: string[]; reason?: string; until?: string; createdBy?: string };
}

export interface Listed<T> {
  items: T[];
  error: string | null;
}

export interface Overview {
  objects: Status[];
  remarks: string[];
  controllerError: string | null;
  plugins: [string, Plugin[]][];
  rollouts: Listed<Rollout>;
  directives: Listed<Directive>;
}

export interface Change {
  place: string;
  from: string | null;
  to: string | null;
  time: string | null;
  actor: string;
  cause: string;
  signer?: string;
  isRollback: boolean;
  failure?: string;
}

export interface History {
  items: (Change & { object: Key })[];
  remarks: string[];
}

export interface Explanation {
  object: Key;
  plugins: Status[];
  earlierImages: string[];
  history: Change[];
  controllerError: string | null;
  events: Listed<{ time: string; isWarning: boolean; reason: string; message: string }>;
  directives: Listed<Directive>;
}

export interface Session {
  user: string | null;
  context: string | null;
  namespace: string;
}

export interface Route {
  view: string;
  /** The repository, or the namespace, the kind and the name of an object. */
  path: string[];
  /** Empty for all. */
  namespace: string;
  search: string;
  /** How many items a list shows. */
  limit: number;
}

export interface Action {
  action: "approve" | "hold" | "block" | "rollback" | "lift" | "resumeRollout" | "abortRollout";
  namespace: string;
  object?: string;
  image?: string;
  name?: string;
}

/** One container of one object. */
export interface Row {
  status: Status;
  place: Place;
  next: Candidate | undefined;
}

export interface Version {
  image: string;
  /** Its place in the palette. */
  colour: number;
  running: Row[];
  wanted: Row[];
  refused: Row[];
}

export interface Repository {
  name: string;
  rows: Row[];
  /** Newest first. */
  versions: Version[];
}

export type Child = Node | string | false | null | undefined | Child[];
