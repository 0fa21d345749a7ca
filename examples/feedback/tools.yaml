# The tools' code is in the installation's tools image, which `image: taskloom-tools` stands for.
# They reach the repository that the Secret taskloom-forge names, and no other.
apiVersion: taskloom.dev/v1alpha1
kind: ToolDefinition
metadata:
  name: feedback-scan
spec:
  description: Group the stored feedback, and list the changes that enough people ask for.
  container:
    image: taskloom-tools
    command: [python3, -m, taskloom_tools.feedback, scan]
    envFrom: [{prefix: FORGE_, secretRef: {name: taskloom-forge}}]
  network: true
  usesModel: true
  timeout: 2h
  retry: {maxAttempts: 3}
  inputSchema:
    type: object
    required: [feedback]
    additionalProperties: false
    properties:
      feedback: {type: array, items: {type: object, format: file}}
      threshold: {type: integer, minimum: 1}
      paths: {description: Globs of the files that may be changed., type: array, items: {type: string}}
  outputSchema:
    type: object
    required: [changes, waiting, elsewhere]
    properties:
      changes: {type: array, items: {type: object}}
      waiting: {type: array, items: {type: object}}
      elsewhere: {description: Requests that are about no template of this repository., type: integer}
---
apiVersion: taskloom.dev/v1alpha1
kind: ToolDefinition
metadata:
  name: feedback-edit
spec:
  description: Make one of feedback_scan's changes to a copy of its template.
  container:
    image: taskloom-tools
    command: [python3, -m, taskloom_tools.feedback, edit]
    envFrom: [{prefix: FORGE_, secretRef: {name: taskloom-forge}}]
  network: true
  usesModel: true
  retry: {maxAttempts: 2}
  inputSchema:
    type: object
    required: [change]
    additionalProperties: false
    properties:
      change: {type: object, required: [path, wordings]}
  outputSchema:
    type: object
    required: [template, commit, blob]
    properties:
      template: {type: object, format: file}
      commit: {type: string}
      blob: {type: string}
---
apiVersion: taskloom.dev/v1alpha1
kind: ToolDefinition
metadata:
  name: feedback-propose
spec:
  description: Push feedback_edit's template to a branch, and open a pull request.
  container:
    image: taskloom-tools
    command: [python3, -m, taskloom_tools.feedback, propose]
    envFrom: [{prefix: FORGE_, secretRef: {name: taskloom-forge}}]
  network: true
  sideEffects: true
  idempotent: true
  retry: {maxAttempts: 3}
  inputSchema:
    type: object
    required: [change, edit]
    additionalProperties: false
    properties:
      change: {type: object, required: [id, path, tool, wordings, requests]}
      edit: {type: object, required: [template, commit, blob]}
  outputSchema:
    type: object
    required: [url, branch]
    properties:
      url: {type: string}
      branch: {type: string}
