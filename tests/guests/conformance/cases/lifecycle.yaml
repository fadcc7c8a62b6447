# `describe`, `index`, the context of a call, and the ways to fail.
- name: a call has the settings, the time and the failed attempts
  settings: {greeting: grüß dich}
  now: 2026-01-05T10:00:00.250Z
  failedAttempts: 3
  objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations: {conformance.example/scenario: context}
  expect:
    objects:
      - kind: Deployment
        metadata:
          name: web
          annotations:
            conformance.plugin.tagwire.dev/result: grüß dich 1767607200250 3

- name: an object knows who it is
  objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations: {conformance.example/scenario: identity}
        namespace: shop
        labels: {team: blue}
  expect:
    objects:
      - kind: Deployment
        metadata:
          name: web
          annotations:
            conformance.plugin.tagwire.dev/result: apps/v1 Deployment shop web uid-of-web blue
          namespace: shop

- name: an error in describe keeps the plugin from starting
  settings: {greeting: broken}
  expect: {error: the greeting is broken}

- name: a misspelt setting is named
  settings: {greting: hello}
  expect: {error: greting}

- name: a plugin can say why it is off
  settings: {greeting: "off"}
  expect: {error: the greeting is off}

- name: an object with no triggers is not reacted to
  objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations: {conformance.example/scenario: dropped}
  expect:
    events: [{type: Warning, reason: Dropped, message: it follows nothing}]

- name: index can fail
  objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations: {conformance.example/scenario: unindexable}
  expect:
    error: it cannot be indexed
    retried: false

- name: the filter keeps objects away
  objects:
    - {apiVersion: apps/v1, kind: Deployment, metadata: {name: plain}}
    - apiVersion: v1
      kind: Pod
      metadata:
        name: owned
        annotations: {conformance.example/scenario: crash}
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: "1", controller: true}]
  expect: {}

- name: a retryable error is retried
  objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations: {conformance.example/scenario: retryable, conformance.example/with: not now}
  expect:
    error: not now
    retried: true

- name: a permanent error is not
  objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations: {conformance.example/scenario: permanent, conformance.example/with: not ever}
  expect:
    error: not ever
    retried: false

- name: a crash fails the one call
  objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: crasher
        annotations: {conformance.example/scenario: crash, conformance.example/with: a bug}
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations: {conformance.example/scenario: identity}
  expect:
    error: ": a bug"
    retried: true
    objects:
      - kind: Deployment
        metadata:
          name: web
          annotations:
            conformance.plugin.tagwire.dev/result: apps/v1 Deployment default web uid-of-web none

- name: a step beyond the grants refuses the plan
  objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations: {conformance.example/scenario: ungranted}
  expect:
    error: no grant for the field /spec/replicas

- name: a plugin can say that it converges
  settings: {greeting: converges}
  objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations: {conformance.example/scenario: derived-name, conformance.example/with: web}
  expect:
    objects:
      - kind: Deployment
        metadata: {name: web, annotations: {conformance.plugin.tagwire.dev/result: web-deploy}}

- name: one instance can serve several objects
  settings: {greeting: reuses}
  objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        annotations: {conformance.example/scenario: derived-name, conformance.example/with: web}
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: api
        annotations: {conformance.example/scenario: derived-name, conformance.example/with: api}
  expect:
    objects:
      - kind: Deployment
        metadata: {name: web, annotations: {conformance.plugin.tagwire.dev/result: web-deploy}}
      - kind: Deployment
        metadata: {name: api, annotations: {conformance.plugin.tagwire.dev/result: api-deploy}}
