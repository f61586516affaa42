openapi: 3.1.0
info:
  title: Postern's control API
  version: "1"
  description: |
    HTTP/1.1 on the control socket of `postern serve` or of a named `postern run`, one request a
    connection. A reply comes once the change is in force. A request's unknown members are an
    error; ignore those of a reply. `POST /v1/sandboxes/{name}/renewer` is only for Postern's own
    process that renews secrets, and may change.

        curl --unix-socket /run/postern/control.sock http://postern/v1/sandboxes
paths:
  /v1/sandboxes:
    get:
      operationId: list
      summary: Every sandbox, oldest first, without `sources` and the members about files
      responses:
        "200":
          description: The sandboxes
          content:
            application/json:
              schema:
                type: object
                required: [sandboxes]
                properties:
                  sandboxes: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
                  held: {$ref: "#/components/schemas/Held"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: attach
      summary: Wire up a namespace, or with neither `netns` nor `pid` make one
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Policy"
              required: [name]
              properties:
                name: {$ref: "#/components/schemas/Name"}
                netns: {type: string, description: "An absolute path, as the daemon sees it"}
                pid: {type: integer, minimum: 1, description: As the daemon sees it}
                tap: {type: string, description: The name of a tap device to add}
                tap_user:
                  type: integer
                  minimum: 1
                  description: The uid that may open it; by default, the daemon's
                clone_of:
                  type: string
                  description: An attached sandbox whose stand-in addresses and placeholders it gets
                labels: {$ref: "#/components/schemas/Strings"}
                pod:
                  type: object
                  description: |
                    In place of a policy, for a daemon with --cluster: one that the namespace was
                    given, by default its first. Both members become labels.
                  required: [namespace]
                  properties:
                    namespace: {type: string}
                    policy: {type: string}
            example: {name: job-7, labels: {team: search}, policy: "allow: [pypi.org]"}
      responses:
        "201": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      operationId: show
      summary: One sandbox, in full
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: detach
      summary: End an attached sandbox, or forget one that could not be adopted
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/assign:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: assign
      summary: Give an attached sandbox a new policy, labels and id
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Policy"
              properties:
                labels: {$ref: "#/components/schemas/Strings"}
            example: {labels: {job: "1234"}, sources: {preset: [pypi]}}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/reload:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: reload
      summary: Replace a sandbox's own policy
      description: |
        With no policy in the body, the daemon reads the sandbox's `sources` again. A secret that
        is given no value keeps the one it had. For a run or the explicit proxy this is /v1/reload.
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Policy"
              properties:
                previous: {type: boolean, description: Go back to the previous policy instead}
                variables: {$ref: "#/components/schemas/Variables"}
            example: {policy: "allow: [pypi.org, files.pythonhosted.org]"}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/grant:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: grant
      summary: Add allow rules, presets or published ports; all or none
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                rule: {type: string}
                rules: {$ref: "#/components/schemas/List"}
                presets: {$ref: "#/components/schemas/List"}
                publish: {$ref: "#/components/schemas/Ports"}
                seconds: {type: number, exclusiveMinimum: 0, description: "If absent, until the sandbox ends"}
            example: {rule: docs.python.org, seconds: 600}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/revoke:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: revoke
      summary: End grants, and the flows that need them; all or none
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                rule: {type: string}
                rules: {$ref: "#/components/schemas/List"}
                presets: {$ref: "#/components/schemas/List"}
                publish: {$ref: "#/components/schemas/Ports"}
            example: {rule: docs.python.org}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/questions:
    get:
      operationId: listQuestions
      summary: List the questions that wait for an answer, oldest first
      responses:
        "200":
          description: The questions of every sandbox
          content:
            application/json:
              schema:
                type: object
                required: [questions]
                properties:
                  questions: {type: array, items: {$ref: "#/components/schemas/Question"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/answer:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: answer
      summary: Answer a question. 404 if it has been answered or withdrawn
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [question, answer]
              properties:
                question: {type: string}
                answer: {enum: [once, run, always, deny]}
            example: {question: 5f0c2a7be1d94c36, answer: once}
      responses:
        "200":
          description: The answer is in force
          content:
            application/json:
              schema:
                type: object
                required: [question, answer, rule]
                properties:
                  question: {type: string}
                  answer: {type: string}
                  rule: {type: string}
                  policy_file: {type: string, description: Where `always` saved the rule}
                  warning: {type: string, description: "Why `always` did not save it, and acted as `run`"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/cut:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: cut
      summary: Close every flow, and let no new one open
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/resume:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      operationId: resume
      summary: Undo a cut; refused during a hold
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{name}/verify:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      operationId: verify
      summary: Compare the links, routes and ruleset with what should be there
      responses:
        "200":
          description: The result, also if there are differences
          content:
            application/json:
              schema:
                type: object
                required: [sound, findings]
                properties:
                  sound: {type: boolean}
                  findings: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /v1/reload:
    post:
      operationId: reloadBase
      summary: Read the base policy again, for every sandbox or for none
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                previous: {type: boolean, description: Go back to the previous policy instead}
                variables: {$ref: "#/components/schemas/Variables"}
            example: {previous: false}
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Error"}
  /v1/cut:
    post:
      operationId: cutAll
      summary: Cut every sandbox, or those that have all of `labels`
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                labels: {$ref: "#/components/schemas/Strings"}
                hold:
                  type: boolean
                  description: |
                    Also cut sandboxes that start later, across restarts, until /v1/resume. Not with
                    `labels`.
            example: {hold: true}
      responses:
        "200":
          description: The names of the sandboxes that were cut
          content:
            application/json:
              schema:
                type: object
                required: [cut]
                properties:
                  cut: {type: array, items: {$ref: "#/components/schemas/Name"}}
                  held: {$ref: "#/components/schemas/Held"}
        default: {$ref: "#/components/responses/Error"}
  /v1/resume:
    post:
      operationId: resumeAll
      summary: End a hold and undo every cut, or undo it for those that have all of `labels`
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                labels:
                  $ref: "#/components/schemas/Strings"
                  description: Refused during a hold
            example: {}
      responses:
        "200":
          description: The names of the sandboxes that were resumed
          content:
            application/json:
              schema:
                type: object
                required: [resumed]
                properties:
                  resumed: {type: array, items: {$ref: "#/components/schemas/Name"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/reopen-log:
    post:
      operationId: reopenLog
      summary: As SIGUSR1, but answers once every process writes to the new file
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/status:
    get:
      operationId: status
      summary: The daemon, its base policy and its workers
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      operationId: health
      summary: Could new traffic be allowed now? Also served on --metrics
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "503": {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      summary: Also served on --metrics
      responses:
        "200":
          description: Prometheus's text format
          content:
            text/plain: {schema: {type: string}}
components:
  parameters:
    Name: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
  responses:
    Done:
      description: Done
      content:
        application/json: {schema: {type: object}}
    Sandbox:
      description: The sandbox, as it is afterwards
      content:
        application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}
    Status:
      description: The daemon, as it is afterwards
      content:
        application/json: {schema: {$ref: "#/components/schemas/Status"}}
    Error:
      description: |
        400 malformed; 403 another user or namespace; 404 no such sandbox or path; 405 another
        method; 409 the name is taken, the sandbox is busy or of another kind, or a later cut
        overrides a resume; 413 too large;
        422 refused, and nothing changed; 500 failed part-way, as the message says; 503 stopping,
        or too many commands are waiting.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: {type: string, description: "The cause and the remedy, for people to read"}
  schemas:
    Name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"}
    Strings: {type: object, additionalProperties: {type: string}}
    List: {type: array, items: {type: string}}
    Mode: {enum: [enforce, audit, ask]}
    Hash: {type: string, pattern: "^[0-9a-f]{64}$"}
    Held: {type: boolean, description: Whether new sandboxes start cut}
    Variables:
      $ref: "#/components/schemas/Strings"
      description: |
        New values for variables that the base policy's secrets come from, by the variable's name.
        They last until Postern exits. Not for an attached sandbox.
    VariableNames:
      $ref: "#/components/schemas/List"
      description: The variables that the base policy's secrets come from; not for an attached sandbox
    Changes:
      description: Only in the reply to a reload
      type: object
      required: [added, removed, secrets]
      properties:
        added: {$ref: "#/components/schemas/List", description: 'Such as `allow: "pypi.org"`'}
        removed: {$ref: "#/components/schemas/List"}
        secrets: {$ref: "#/components/schemas/List", description: Names of secrets with a new value}
    Policy:
      description: With neither `policy` nor `sources`, the sandbox has only the base policy.
      type: object
      properties:
        policy: {type: string, description: The text of a policy file}
        sources: {$ref: "#/components/schemas/Sources"}
        secrets:
          $ref: "#/components/schemas/Strings"
          description: A value for each secret of the policy. The daemon never reads these itself.
    Sources:
      description: |
        The policy flags, with absolute paths. The daemon reads them if there is no `policy`, and
        keeps them for a reload.
      type: object
      properties:
        agent: {type: string}
        agent-file: {type: string}
        policy: {type: string}
        allow-file: {$ref: "#/components/schemas/List"}
        allow: {$ref: "#/components/schemas/List"}
        deny: {$ref: "#/components/schemas/List"}
        preset: {$ref: "#/components/schemas/List"}
        internal: {$ref: "#/components/schemas/List"}
        secret: {$ref: "#/components/schemas/List"}
        audit: {type: boolean}
        ask: {type: boolean}
        inspect: {type: boolean}
    Ports:
      type: array
      items: {type: string}
      description: "Each is PORT or HOST_PORT:PORT. Only for a run"
    Sandbox:
      type: object
      required: [name, id, kind, state, cut, labels, mode, policy_sha256, started_ms, flows_open,
                 totals, grants]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        id: {type: string}
        kind: {enum: [attached, run, proxy]}
        state:
          enum: [starting, running, cut, offline, ending]
          description: An offline sandbox has no proxy process, and so no network.
        cut: {type: boolean}
        labels: {$ref: "#/components/schemas/Strings"}
        mode: {$ref: "#/components/schemas/Mode"}
        policy_sha256: {$ref: "#/components/schemas/Hash"}
        sources: {$ref: "#/components/schemas/Sources"}
        own_sources: {type: boolean, description: Whether it has `sources` and is not a pod}
        variables: {$ref: "#/components/schemas/VariableNames"}
        changes: {$ref: "#/components/schemas/Changes"}
        started_ms: {type: integer, description: Milliseconds since 1970}
        flows_open: {type: integer}
        totals: {type: object, description: As in the log's `stop` record}
        grants:
          type: array
          items:
            type: object
            description: Has one of `rule`, `preset` and `publish`
            properties:
              rule: {type: string}
              preset: {type: string}
              publish: {type: string, description: "HOST_PORT:PORT"}
              expires_ms: {type: integer, description: Milliseconds since 1970}
        warnings:
          type: array
          items: {type: string}
          description: After a grant or revocation, why it does less than was meant
        policy_file: {type: string, description: "The --policy file of a run, or an attached sandbox's own"}
        netns: {type: string, description: The path of its network namespace}
        userns: {type: string, description: "Without root, the user namespace to enter first"}
        tap: {type: string}
        folder: {type: string, description: What the runtime should mount at /run/postern}
        ca: {type: string, description: The path of the CA's certificate}
        bundle: {type: string, description: The path of the system's roots with the CA}
        env_file: {type: string, description: "The path of `env`, one NAME=VALUE a line"}
        env: {$ref: "#/components/schemas/Strings"}
        mounts:
          type: array
          items:
            type: object
            required: [source, destination, options]
            properties:
              source: {type: string}
              destination: {type: string}
              options: {$ref: "#/components/schemas/List"}
        network:
          type: object
          description: The sandbox's IPv4 settings, which a guest on `tap` must make itself
          properties:
            address: {type: string}
            gateway: {type: string}
            dns: {type: string}
    Question:
      type: object
      required: [question, sandbox, labels, time, host, port, proto, reason, rule, waiting]
      properties:
        question: {type: string, description: Its id}
        sandbox: {$ref: "#/components/schemas/Name"}
        labels: {$ref: "#/components/schemas/Strings"}
        time: {type: string, description: "When it was asked, as in the log"}
        host: {type: string}
        port: {type: integer}
        proto: {enum: [tcp, tls, http]}
        method: {type: string, description: If it is about a request}
        path: {type: string}
        reason: {type: string, description: "Why it would be denied, as in the log"}
        rule: {type: string, description: The narrowest rule that would allow it}
        ask_rule: {type: string, description: The ask rule that covers it}
        policy_file: {type: string, description: Where `always` would save the rule}
        waiting: {type: integer, description: Attempts that are held now}
        program: {type: string}
        pid: {type: integer}
        host_pid: {type: integer}
        parents: {$ref: "#/components/schemas/List"}
    Status:
      type: object
      required: [version, pid, mode, policy_sha256, sandboxes, workers]
      properties:
        version: {type: string}
        pid: {type: integer}
        mode: {$ref: "#/components/schemas/Mode"}
        policy_sha256: {$ref: "#/components/schemas/Hash"}
        variables: {$ref: "#/components/schemas/VariableNames"}
        changes: {$ref: "#/components/schemas/Changes"}
        sandboxes: {type: integer}
        workers:
          type: array
          items:
            type: object
            properties:
              pid: {type: integer, description: 0 while it is being restarted}
              sandboxes: {type: integer}
              restarts: {type: integer}
