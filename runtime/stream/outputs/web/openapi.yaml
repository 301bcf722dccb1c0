openapi: 3.1.0
info:
  title: mote-edge
  version: "1"
  description: >-
    What `mote-edge serve` and `mote-edge stream --http` answer. Later releases may add fields. There is no
    password. A host name that `--http-host` does not allow gets 403, as does a POST from another site's page.
paths:
  /classify:
    post:
      summary: Label a picture, of up to 32 MiB and 64 million pixels
      requestBody:
        required: true
        content:
          image/*: {}
          application/octet-stream: {}
          multipart/form-data:
            schema:
              type: object
              required: [image]
              properties: { image: { type: string, contentMediaType: application/octet-stream } }
      responses:
        "200":
          description: The record of `mote-edge classify --json`, and the bundle's id
          content:
            application/json:
              schema:
                allOf: [$ref: "#/components/schemas/Answer", $ref: "#/components/schemas/Ranking"]
                required: [file, bundle]
                properties:
                  file: { type: [string, "null"], description: The name that a form gave it }
                  bundle: { type: string }
        "400": &error { $ref: "#/components/responses/Error" }
        "403": *error
        "408": *error
        "413": *error
        "429": *error
        "503": *error
  /v1/vision/detection:
    post:
      summary: Label a picture as DeepStack does. A known class is one box, the whole picture.
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              required: [image]
              properties:
                image: { type: string, contentMediaType: application/octet-stream }
                min_confidence: { type: number, default: 0.45 }
                api_key: { type: string, description: Ignored }
      responses:
        "200":
          description: One prediction or none
          content:
            application/json:
              schema:
                type: object
                required: [success, predictions]
                properties:
                  success: { const: true }
                  predictions:
                    type: array
                    items:
                      type: object
                      required: [label, confidence, x_min, y_min, x_max, y_max]
                      properties:
                        label: { type: string }
                        confidence: { type: number }
                        x_min: { type: integer }
                        y_min: { type: integer }
                        x_max: { type: integer }
                        y_max: { type: integer }
        "400": *error
        "403": *error
        "408": *error
        "413": *error
        "429": *error
        "503": *error
  /trigger:
    post:
      summary: Label the first frame that arrives after this request
      description: Each field may be in the query instead.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                request: { type: [string, integer], maxLength: 200, description: The caller's id for it }
                source: { type: string, description: By default the first }
                region: { type: string, description: By default all of the source's }
                delay: { type: number, minimum: 0, maximum: 60, description: Seconds before frames count }
                timeout: { type: number, minimum: 0, maximum: 60, description: Seconds after the delay }
      responses:
        "200":
          description: An event for each region, with the first one's answer repeated at the top
          content:
            application/json:
              schema:
                allOf: [$ref: "#/components/schemas/Answer"]
                required: [request, answers]
                properties:
                  request: { type: [string, integer] }
                  answers:
                    type: array
                    minItems: 1
                    items:
                      allOf:
                        - $ref: "#/components/schemas/Event"
                        - $ref: "#/components/schemas/Answer"
                        - $ref: "#/components/schemas/Ranking"
        "400": *error
        "403": *error
        "404": *error
        "408": *error
        "413": *error
        "429": *error
        "503": *error
        "504": *error
  /current:
    get:
      summary: The steady answer and the totals of a source's first region, or of the one named
      parameters: &view [$ref: "#/components/parameters/source", $ref: "#/components/parameters/region"]
      responses:
        "200":
          description: Fields with no value yet are null
          content:
            application/json:
              schema:
                type: object
                required: [source, region, label, state, class_id, confidence, task, bundle, age, frame_age, total, counts]
                properties:
                  source: { type: string }
                  region: { type: [string, "null"] }
                  label: { type: [string, "null"] }
                  state: { enum: [known, unknown, empty, waiting, lost] }
                  class_id: { type: [integer, "null"] }
                  confidence: { type: [number, "null"] }
                  task: { type: [string, "null"] }
                  bundle: { type: [string, "null"] }
                  age: { type: [number, "null"], description: Seconds that the answer has held }
                  frame_age: { type: [number, "null"], description: Seconds since the last labelled frame }
                  total: { type: integer }
                  counts: { type: object, additionalProperties: { type: integer } }
        "404": *error
  /classes:
    get:
      summary: The classes that can be a label
      responses:
        "200":
          description: In the order that they were learned
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [class_id, label]
                  properties: { class_id: { type: integer }, label: { type: string } }
        "503": *error
  /events:
    get:
      summary: This run's last events, up to 1,000
      parameters: [{ name: after, in: query, description: A sequence number, schema: { type: integer, minimum: 0 } }]
      responses:
        "200":
          description: The oldest first
          content: { application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Event" } } } }
        "400": *error
  /events/{id}:
    get:
      summary: One of them
      parameters: &id [{ name: id, in: path, required: true, schema: { type: string } }]
      responses:
        "200":
          description: The event
          content: { application/json: { schema: { $ref: "#/components/schemas/Event" } } }
        "404": *error
  /events/{id}/picture:
    get:
      summary: The frame or region that an event labelled, at most 448 pixels on its short side
      parameters: *id
      responses:
        "200": { description: The picture, content: { image/jpeg: {} } }
        "404": *error
  /healthz:
    get:
      summary: Whether the model answers, and every live source gives frames
      parameters: *view
      responses:
        "200": { $ref: "#/components/responses/Health" }
        "404": *error
        "503": { $ref: "#/components/responses/Health" }
  /metrics:
    get:
      summary: Figures for Prometheus
      responses: { "200": { description: Its text format, content: { text/plain: {} } } }
  /openapi.yaml:
    get:
      summary: This file
      responses: { "200": { description: OpenAPI 3.1, content: { application/yaml: {} } } }
  /:
    get:
      summary: The live page
      responses: { "200": { description: The page, content: { text/html: {} } } }
  /page/status:
    get:
      summary: For the live page alone. It may change.
      responses:
        "200": { description: Each region's state, content: { application/json: { schema: { type: array } } } }
  /page/picture:
    get:
      summary: For the live page alone. It may change.
      parameters: *view
      responses:
        "200": { description: A recent frame, content: { image/jpeg: {} } }
        "404": *error
components:
  parameters:
    source: { name: source, in: query, description: A source's address, schema: { type: string } }
    region: { name: region, in: query, description: A region's name, schema: { type: string } }
  responses:
    Error:
      description: >-
        400: the request is wrong. 403: its host or origin is. 404: there is no such thing. 408: its body took
        over 30 s. 413: it is too large. 429: too many came, so try again after `Retry-After`. 503: the model or
        the camera is away. 504: the trigger's deadline passed.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: { type: string, description: The cause in words }
              request: { type: [string, integer], description: Of a trigger that was accepted }
              reason: { enum: [timeout, source_lost, not_ready, busy, stopped] }
              success: { const: false, description: On DeepStack's route }
              sources: { type: array, items: { type: string } }
              regions: { type: array, items: { type: string } }
    Health:
      description: 200 if `ok`
      content:
        application/json:
          schema:
            type: object
            required: [ok, cause, sources]
            properties:
              ok: { type: boolean }
              cause: { type: [string, "null"], description: What is wrong with the model }
              sources:
                type: array
                items:
                  type: object
                  required: [source, ok, cause]
                  properties: { source: { type: string }, ok: { type: boolean }, cause: { type: [string, "null"] } }
  schemas:
    Answer:
      type: object
      required: [label, state, class_id, confidence, task]
      properties:
        label: { type: [string, "null"], description: Null unless the state is known }
        state: { enum: [known, unknown, empty] }
        class_id: { type: [integer, "null"] }
        confidence: { type: number }
        task: { type: [string, "null"] }
    Ranking:
      type: object
      required: [top, experts]
      properties:
        top:
          type: array
          items:
            type: object
            required: [label, confidence]
            properties: { label: { type: string }, confidence: { type: number } }
        experts: { type: array, items: { type: string } }
    Event:
      type: object
      description: docs/streams.md lists each kind's other fields.
      required: [event, time, id, sequence]
      properties:
        event: { type: string }
        time: { type: number, description: Seconds since 1970 }
        id: { type: string }
        sequence: { type: integer }
