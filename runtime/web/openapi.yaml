openapi: 3.1.0
info:
  title: mote-edge
  version: "1"
  description: >-
    What `mote-edge serve` and `mote-edge stream --http` answer. Later releases may add fields. Beyond loopback, or if
    the secret or the key comes from the environment, each route needs what its `security` names, or else the secret.
    It answers 401 without, and 403 to the key where the secret is needed. Otherwise only the routes of the secret are
    locked, and only with `--teach`. /feedback then needs the key too. It and the routes under /teach get 403 without
    `--teach`. So does a host name that is not the machine's own or given to `--http-host`, and a POST from another site's page.
security: [secret: []]
paths:
  /classify:
    post:
      summary: Label a picture, of up to 32 MiB and 64 million pixels
      security: &key [key: [], secret: []]
      parameters:
        - { name: objects, in: query, description: "Find the things in it too. By default, if the stream has --find.", schema: { type: boolean } }
        - { name: inspect, in: query, description: "Check the part too. By default, if the stream has --inspect.", schema: { type: boolean } }
        - { name: product, in: query, description: "Inspect it, and let only this class pass", schema: { type: string } }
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
          description: The record of `mote-edge classify --json`, with the bundle's id and its own
          content:
            application/json:
              schema:
                allOf: [$ref: "#/components/schemas/Answer", $ref: "#/components/schemas/Ranking"]
                required: [id, file, bundle]
                properties:
                  id: &answer { type: string, description: For /feedback }
                  file: { type: [string, "null"], description: The name that a form gave it }
                  bundle: { type: string }
                  objects: { $ref: "#/components/schemas/Objects" }
        "400": &error { $ref: "#/components/responses/Error" }
        "403": *error
        "408": *error
        "413": *error
        "429": *error
        "503": *error
  /v1/vision/detection:
    post:
      summary: Label a picture as DeepStack does. Without --find, a known class is one box, the whole picture.
      security: *key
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
                api_key: { type: string, description: "The key or the secret, in place of the header" }
      responses:
        "200":
          description: One prediction for each known thing, the surest first
          content:
            application/json:
              schema:
                type: object
                required: [success, predictions]
                properties:
                  success: { const: true }
                  predictions:
                    type: array
                    maxItems: 20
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
      summary: Label the first frame that is taken after this request
      security: *key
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
                required: [request, id, answers]
                properties:
                  id: *answer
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
  /feedback:
    post:
      summary: Say what an answer's picture really showed. It is noted at once, and learned from within seconds.
      description: It needs `--teach`, and the key or the secret even on loopback. Other feedback on the same id is replaced.
      security: *key
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [id, label]
              additionalProperties: false
              properties:
                id: { type: string, description: "That of /classify, /trigger, or any event with an answer" }
                label: { type: [string, integer], description: "A class, by any case or former name, or a new name" }
                till: { type: [string, integer], description: "By default the camera, or for a posted picture the caller's address" }
      responses:
        "200":
          description: It is noted
          content:
            application/json:
              schema:
                type: object
                required: [id, label, till, outcome, queued]
                properties:
                  id: { type: string }
                  label: { type: string }
                  till: { type: string }
                  outcome: { enum: [right, wrong, mismatch], description: A mismatch contradicts a sure answer }
                  queued:
                    type: boolean
                    description: Whether it will be weighed for learning. Not if it is a repeat, its picture is gone, or 1,000 wait.
        4XX: *error
        5XX: *error
  /history:
    get:
      summary: The entries on record, the oldest first
      security: *key
      parameters:
        - &day { name: day, in: query, description: "today, yesterday or a date", schema: { type: string } }
        - &since { name: since, in: query, description: "A day, an ISO time, 8h or 7d for so long ago, or seconds since 1970", schema: { type: string } }
        - &until { name: until, in: query, description: The same. It is left out., schema: { type: string } }
        - &offset { name: offset, in: query, description: "Minutes ahead of UTC, for days and hours. By default the device's.", schema: { type: integer } }
        - &class { name: class, in: query, description: The label or the truth, schema: { type: string } }
        - &label { name: label, in: query, schema: { type: string } }
        - &truth { name: truth, in: query, schema: { type: string } }
        - &best { name: best, in: query, description: The first class offered, schema: { type: string } }
        - &camera { name: camera, in: query, description: "A region's or a source's name, or `upload`", schema: { type: string } }
        - &outcome
          name: outcome
          in: query
          description: All must hold. `wrong` includes mismatches, and `other` is an event with no answer.
          explode: false
          schema:
            type: array
            items: { enum: [known, unknown, empty, answered, counted, right, wrong, mismatch, feedback, unoffered, inspected, passed, rejected, other] }
        - &event { name: event, in: query, description: "Its kind, or `picture_posted`", schema: { type: string } }
        - &shift { name: shift, in: query, description: Counted in this shift, schema: { type: integer } }
        - &till { name: till, in: query, schema: { type: string } }
        - { name: limit, in: query, description: Only the last so many, schema: { type: integer, minimum: 1 } }
        - { name: before, in: query, description: Only those with a lower `number`, schema: { type: integer, minimum: 1 } }
        - { name: format, in: query, schema: { enum: [json, csv] } }
      responses:
        "200":
          description: Each event's own fields, under the classes' present names, and these
          content:
            text/csv: {}
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [event, time, id, number, camera, shift, outcome, truth, till]
                  properties:
                    number: { type: integer }
                    camera: { type: [string, "null"] }
                    shift: { type: [integer, "null"], description: "The one in which it was counted, if it was" }
                    outcome: { enum: [known, unknown, empty, right, wrong, mismatch, null] }
                    truth: { type: [string, "null"] }
                    till: { type: [string, "null"] }
                    top: { type: array }
        4XX: *error
        5XX: *error
  /history/summary:
    get:
      summary: The same in figures, as `mote-edge history --summary --json` gives them
      security: *key
      parameters: [*day, *since, *until, *offset, *class, *label, *truth, *best, *camera, *outcome, *event, *shift, *till]
      responses:
        "200":
          description: Counts outlast their entries, by 400 days
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Counted"
                required: [device, retention, classes, cameras, events, tills, accuracy, precision, hours, days, shifts]
                properties:
                  device: { type: [string, "null"] }
                  retention: { type: [object, "null"], description: "`days` and `picture_mb`. Null for a record in memory." }
                  classes: &counts-by { type: object, additionalProperties: { type: integer } }
                  cameras: *counts-by
                  events: *counts-by
                  tills: *counts-by
                  accuracy: { $ref: "#/components/schemas/Accuracy" }
                  precision:
                    type: [object, "null"]
                    description: With --for-precision
                    properties:
                      target: { type: number }
                      threshold: { type: number }
                      state: { enum: [supported, too_little, unreachable] }
                      feedback: { type: integer }
                  hours: { type: array, items: { $ref: "#/components/schemas/Counted", required: [start] } }
                  days: { type: array, items: { $ref: "#/components/schemas/Counted", required: [day, accuracy] } }
                  parts:
                    $ref: "#/components/schemas/Yield"
                    properties:
                      products: { type: array, items: { $ref: "#/components/schemas/Yield", required: [label] } }
                      hours: { type: array, items: { $ref: "#/components/schemas/Yield", required: [start, label] } }
                  shifts:
                    type: array
                    description: The last 200 that reach into the time, with their whole totals
                    items: { $ref: "#/components/schemas/Totals", required: [shift, camera, start, end, chosen] }
        4XX: *error
        5XX: *error
  /current:
    get:
      summary: The steady answer and the totals of a source's first region, or of the one named
      security: *key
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
  /counts:
    get:
      summary: The totals of all views, or of those named
      security: *key
      parameters: *view
      responses: &counts
        "200":
          description: Their sum, and each of them
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Totals"
                required: [unknown, directions, views]
                properties: { views: { type: object, additionalProperties: { $ref: "#/components/schemas/Totals" } } }
        "400": *error
        "403": *error
        "404": *error
  /counts/reset:
    post:
      summary: End the shift, start the totals from zero, and give those that end. The record keeps them.
      parameters: *view
      responses: *counts
  /classes:
    get:
      summary: The classes that can be a label
      security: *key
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
      summary: The last 1,000 events on record, or the next 1,000 after one
      security: *key
      parameters: [{ name: after, in: query, description: A sequence number, schema: { type: integer, minimum: 0 } }]
      responses:
        "200":
          description: The oldest first
          content: { application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Event" } } } }
        "400": *error
  /events/{id}:
    get:
      summary: One of them, or a posted picture's entry, which has no `sequence`
      security: *key
      parameters: &id [{ name: id, in: path, required: true, schema: { type: string } }]
      responses:
        "200":
          description: The event
          content: { application/json: { schema: { type: object, required: [event, time, id] } } }
        "404": *error
  /events/{id}/picture:
    get:
      summary: The frame or region that an event labelled, at most 448 pixels on its short side
      security: *key
      parameters: *id
      responses:
        "200": { description: The picture, content: { image/jpeg: {} } }
        "404": *error
  /events/{id}/heat:
    get:
      summary: An inspected part's picture, under the heat map that its product's present good parts give
      security: *key
      parameters: *id
      responses:
        "200": { description: The picture, content: { image/jpeg: {} } }
        "404": *error
        5XX: *error
  /products:
    get:
      summary: The classes that have good parts, with their thresholds
      security: *key
      responses:
        "200": { description: One for each, content: { application/json: { schema: { $ref: "#/components/schemas/Products" } } } }
        5XX: *error
  /healthz:
    get:
      summary: Whether the model answers and every live source gives frames, and what else is wrong
      security: []
      parameters: *view
      responses:
        "200": { $ref: "#/components/responses/Health" }
        "404": *error
        "503": { $ref: "#/components/responses/Health" }
  /healthz/accept:
    post:
      summary: Take what some cameras show from now on for normal, as after moving one on purpose
      parameters: *view
      responses:
        "200": { description: It is noted, content: { application/json: { schema: { type: object, required: [sources] } } } }
        4XX: *error
  /metrics:
    get:
      summary: Figures for Prometheus
      security: *key
      responses: { "200": { description: Its text format, content: { text/plain: {} } } }
  /openapi.yaml:
    get:
      summary: This file
      security: *key
      responses: { "200": { description: OpenAPI 3.1, content: { application/yaml: {} } } }
  /:
    get:
      summary: The live page
      security: []
      responses: { "200": { description: The page, content: { text/html: {} } } }
  /page/files/{file}:
    get:
      summary: The live page's styles and scripts
      security: []
      parameters: [{ name: file, in: path, required: true, schema: { type: string } }]
      responses:
        "200": { description: The file, content: { text/css: {}, text/javascript: {}, text/html: {} } }
        "404": *error
  /page/state:
    get:
      summary: For the live page alone. It may change.
      security: *key
      responses:
        "200": { description: Each region's state, content: { application/json: { schema: { type: object } } } }
  /page/recent:
    get:
      summary: For the live page alone. It may change.
      security: *key
      responses:
        "200": { description: The last events with a picture, content: { application/json: { schema: { type: array } } } }
  /page/frame:
    get:
      summary: For the live page alone. It may change.
      security: *key
      parameters: *view
      responses:
        "200":
          description: A recent frame. With `objects` in the query, a form with the `picture` and the `objects` in it.
          content: { image/jpeg: {}, multipart/form-data: {} }
        "404": *error
  /teach/frame:
    post:
      summary: Hold what a region shows now, or what an event labelled, to teach it
      description: The last 500 pictures or 32 MiB are held. They outlive a restart, unless no pictures are kept.
      parameters: *view
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                event: { type: string, description: An event's id }
                unlike:
                  $ref: "#/components/schemas/Pictures"
                  description: Hold it only if it is sharp, and repeats none of these
      responses:
        "200": { $ref: "#/components/responses/Held" }
        4XX: *error
        5XX: *error
  /teach/pictures:
    post:
      summary: Hold a picture that is sent as to /classify, to teach it
      requestBody: { required: true, content: { image/*: {}, application/octet-stream: {}, multipart/form-data: {} } }
      responses:
        "200": { $ref: "#/components/responses/Held" }
        4XX: *error
        5XX: *error
  /teach/pictures/{id}:
    get:
      summary: A picture that is held, is up for review, or was kept of a class
      parameters: *id
      responses:
        "200": { description: The picture, content: { image/jpeg: {} } }
        4XX: *error
        5XX: *error
  /teach:
    post:
      summary: Teach a class, new or known. Fewer than five pictures of a known one are a correction.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [pictures]
              properties:
                label: { type: string }
                other: { type: boolean, description: In place of a label. They show none of the classes. }
                pictures: { $ref: "#/components/schemas/Pictures" }
                background: { type: boolean, description: The class shows nothing to label }
                find: { type: boolean, description: "Learn to find it too, by guessed boxes" }
                inspect: { type: boolean, description: They are good parts }
                defect: { type: boolean, description: They are bad parts }
                force: { type: boolean, description: Keep it though other classes may suffer }
                new: &new { type: boolean, description: "Make a class whose name another has had, or nearly has" }
                request: &request { type: string, description: "An id of the caller's own, for /teach/cancel" }
      responses:
        "200":
          description: It is kept, and the next frame is labelled with it
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                required: [label, photos, accuracy, alike]
                properties:
                  label: { type: [string, "null"] }
                  photos: { type: integer, description: How many were new to the class }
                  accuracy: { type: [number, "null"], description: "On those that differ, each left out in turn" }
                  doubts: { type: integer, description: How many may be slips. /teach/examples lists those first. }
                  guesses: { type: [string, "null"], description: The id of a picture of the guessed boxes }
                  products: { $ref: "#/components/schemas/Products" }
                  alike: &labels { type: array, items: { type: string } }
        "409":
          description: Other classes may suffer, one has nearly that name, or it was cancelled, so nothing was changed
          content:
            application/json:
              schema:
                type: object
                required: [error]
                properties:
                  cancelled: { const: true }
                  existing: { type: string, description: The class that has nearly that name }
                  error: { type: string }
                  losses:
                    type: array
                    description: Of the pictures that the device remembers of a class, so many would lose its label
                    items:
                      type: object
                      required: [label, lost, of]
                      properties: { label: { type: string }, lost: { type: integer }, of: { type: integer } }
                  alike: *labels
        4XX: *error
        5XX: *error
  /teach/part:
    post:
      summary: Say that an inspected part on record is good, or that it has a defect
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [id, defect]
              properties:
                id: { type: string, description: The entry's }
                defect: { type: boolean }
                label: { type: string, description: "Its product. By default, the one that it was compared with." }
      responses: &product-changed
        "200":
          description: It is kept, and holds for the next part
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                required: [products]
                properties: { products: { $ref: "#/components/schemas/Products" } }
        4XX: *error
        5XX: *error
  /teach/sensitivity:
    post:
      summary: Move a product's threshold. 50 is the usual one, 0 doubles it, and 100 halves it.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [label, sensitivity]
              properties: { label: { type: string }, sensitivity: { type: integer, minimum: 0, maximum: 100 } }
      responses: *product-changed
  /teach/cancel:
    post:
      summary: Stop a request that teaches, unless it has been kept already
      description: That request's own reply tells which. It is a 409 with `cancelled` if nothing was kept.
      requestBody:
        required: true
        content: { application/json: { schema: { type: object, required: [request], properties: { request: *request } } } }
      responses:
        "200": { description: It is noted, content: { application/json: { schema: { type: object } } } }
        4XX: *error
        5XX: *error
  /teach/objects:
    post:
      summary: Find the things in a held picture
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, required: [picture], properties: { picture: { type: string } } }
      responses:
        "200":
          description: Boxes are in the held picture's pixels
          content:
            application/json:
              schema:
                type: object
                required: [size, objects]
                properties:
                  size: { type: array, items: { type: integer }, description: Its width and height }
                  objects: { $ref: "#/components/schemas/Objects" }
        4XX: *error
        5XX: *error
  /teach/boxes:
    post:
      summary: Teach some things in a held picture as one class, new or known, or as none of the classes
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [picture, boxes]
              properties:
                label: { type: string }
                other: { type: boolean, description: In place of a label }
                picture: { type: string }
                new: *new
                request: *request
                boxes: { type: array, minItems: 1, maxItems: 50, items: { $ref: "#/components/schemas/Box" } }
      responses:
        "200":
          description: It is kept
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                required: [label, things]
                properties:
                  label: { type: [string, "null"] }
                  things: { type: integer, description: How many were new to the class }
        4XX: *error
        5XX: *error
  /teach/nearest/{id}:
    get:
      summary: Why an entry got its label, by the examples that are most like its picture
      parameters: *id
      responses:
        "200":
          description: Up to three of each class that was offered and of its truth, the nearest first
          content:
            application/json:
              schema:
                type: object
                required: [examples]
                properties:
                  examples: { type: array, items: { type: object, required: [id, label, origin, picture, likeness] } }
        4XX: *error
        5XX: *error
  /teach/feedback/remove:
    post:
      summary: Take back all the feedback on a time's answers, or from a till. Give at least one field.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties: { day: { type: string }, since: { type: [string, number] }, until: { type: [string, number] }, till: { type: string } }
      responses:
        "200":
          description: It is done. An undo brings back the examples, but not the feedback on record.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                required: [examples, feedback]
                properties: { examples: { type: integer }, feedback: { type: integer } }
        4XX: *error
        5XX: *error
  /teach/review:
    get:
      summary: The unknown and doubtful pictures, grouped by similarity
      responses:
        "200":
          description: Of each kind the largest group first, and in each the newest picture first
          content:
            application/json:
              schema:
                type: object
                required: [groups, waiting]
                properties:
                  waiting: { type: integer, description: Pictures that there was no time to look at. Ask again. }
                  groups:
                    type: array
                    items:
                      type: object
                      required: [pictures, guesses]
                      properties:
                        guesses: *labels
                        feedback:
                          type: [object, "null"]
                          description: For sales that were not believed, which come first
                          properties: { label: { type: string }, answer: { type: [string, "null"] }, new: { type: boolean } }
                        pictures:
                          type: array
                          items:
                            type: object
                            required: [id, source, time]
                            properties: { id: { type: string }, source: { type: string }, time: { type: number } }
        4XX: *error
        5XX: *error
  /teach/dismiss:
    post:
      summary: Take pictures out of the review, and keep their near-duplicates out
      requestBody: &dismissed
        required: true
        content:
          application/json:
            schema: { type: object, required: [pictures], properties: { pictures: { $ref: "#/components/schemas/Pictures" } } }
      responses:
        "200":
          description: How many there were
          content:
            application/json:
              schema: { type: object, required: [dismissed], properties: { dismissed: { type: integer } } }
        4XX: *error
        5XX: *error
  /teach/dismiss/undo:
    post:
      summary: Bring some of the last 200 dismissed pictures back into the review
      requestBody: *dismissed
      responses:
        "200":
          description: How many came back
          content:
            application/json:
              schema: { type: object, required: [recalled], properties: { recalled: { type: integer } } }
        4XX: *error
        5XX: *error
  /teach/classes:
    get:
      summary: Every class, with its counts and up to 24 of its kept pictures
      responses:
        "200":
          description: The classes, and the pictures that are none of them
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                required: [classes, others, keeps_pictures]
                properties:
                  keeps_pictures: { type: boolean }
                  damage: { type: [string, "null"], description: "What was lost, if the store had to be repaired" }
                  changes:
                    type: array
                    description: Those that can be undone, the newest first
                    items: { type: object, properties: { id: { type: integer }, text: { type: string }, time: { type: number } } }
                  others:
                    type: object
                    required: [photos, pictures]
                    properties: { photos: { type: integer }, pictures: { $ref: "#/components/schemas/Pictures" } }
                  classes:
                    type: array
                    items:
                      type: object
                      required: [label, class_id, background, bundle_photos, taught_photos, pictures]
                      properties:
                        label: { type: string }
                        class_id: { type: [integer, "null"], description: Null if it has to be taught again }
                        background: { type: boolean }
                        bundle_photos: { type: integer }
                        taught_photos: { type: integer }
                        to_teach_again: { type: integer, description: Photos that this bundle cannot use }
                        former_names: *labels
                        pictures: { $ref: "#/components/schemas/Pictures" }
        4XX: *error
        5XX: *error
  /teach/examples:
    get:
      summary: All the examples of one class, the oddest first
      parameters:
        - { name: label, in: query, schema: { type: string } }
        - { name: other, in: query, description: In place of a label, schema: { type: boolean } }
      responses:
        "200":
          description: Each id is also that of its picture
          content:
            application/json:
              schema:
                type: object
                required: [examples]
                properties:
                  examples:
                    type: array
                    items:
                      type: object
                      required: [id, picture, box, origin, time, doubt]
                      properties:
                        id: { type: string }
                        picture: { type: boolean, description: Whether one was kept }
                        box: { type: [array, "null"], description: In shares of its photo's sides, items: { type: number } }
                        origin: { type: string, description: Its file or its camera }
                        time: { type: number }
                        doubt: { type: [string, "null"], description: Why it may be a slip }
                        like: { type: [string, "null"], description: The other class that it looks like }
                        part: { enum: [good, defect, null], description: What it teaches inspection }
        4XX: *error
        5XX: *error
  /teach/examples/remove:
    post:
      summary: Take back some examples, as if they had never been taught
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, required: [examples], properties: { examples: *labels } }
      responses:
        "200":
          description: It is done
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Changed", required: [removed], properties: { removed: { type: string } } }
        4XX: *error
        5XX: *error
  /teach/examples/move:
    post:
      summary: Give some examples to another class, new or known
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [examples]
              properties:
                examples: *labels
                label: { type: string }
                other: { type: boolean, description: In place of a label }
                background: { type: boolean }
                new: *new
                request: *request
      responses:
        "200":
          description: It is done
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                required: [label, photos]
                properties: { label: { type: [string, "null"] }, photos: { type: integer } }
        4XX: *error
        5XX: *error
  /teach/rename:
    post:
      summary: Give a class another name on this device. It keeps its id.
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, required: [label, to], properties: { label: { type: string }, to: { type: string }, new: *new } }
      responses:
        "200": { description: It is done, content: { application/json: { schema: { $ref: "#/components/schemas/Changed" } } } }
        4XX: *error
        5XX: *error
  /teach/forget:
    post:
      summary: Take back what a class was taught here or, if that is nothing, hide the bundle's class
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties: { label: { type: string }, other: { type: boolean, description: In place of a label } }
      responses:
        "200":
          description: It is done
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                required: [stays]
                properties: { stays: { type: boolean, description: The bundle still has the class } }
        4XX: *error
        5XX: *error
  /teach/undo:
    post:
      summary: Take back the last change, or any recent one
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                version: { type: string, description: Answer 409 if this is no longer the last change's }
                change: { type: integer, description: The id of the one to take back. Later ones stay. }
      responses:
        "200":
          description: It is done
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                required: [undone]
                properties: { undone: { type: string } }
        4XX: *error
        5XX: *error
  /teach/backup:
    get:
      summary: The whole device in one file, as `mote-edge backup` writes it. It holds the pictures, and no secret.
      responses:
        "200": &file { description: The file, content: { application/octet-stream: {} } }
        4XX: *error
        5XX: *error
  /teach/restore:
    post:
      summary: Become the device of a backup, of up to 16 GiB
      description: >-
        The reply comes once the stream answers as that device does. A backup that is damaged, that this stream cannot
        run, or whose bundle is not signed for `--trust` is refused, and nothing changes.
      requestBody: &body { required: true, content: { application/octet-stream: {} } }
      responses:
        "200":
          description: It is done
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                required: [bundle, classes, replaced, notes]
                properties:
                  notes: { type: array, items: { type: string }, description: "Settings that were left out, and passwords to give again" }
                  bundle: { type: string }
                  classes: { type: integer }
                  replaced: { type: [string, "null"], description: The file on the device that has what it was taught before }
        4XX: *error
        5XX: *error
  /teach/export:
    get:
      summary: What was taught here, as `mote-edge export taught` writes it. It holds no picture.
      parameters: [{ name: label, in: query, description: "A class; it may be repeated. By default, all.", schema: { type: string } }]
      responses:
        "200": *file
        4XX: *error
        5XX: *error
  /teach/install:
    post:
      summary: Add the classes of a taught file, of up to 1 GiB. It has no signature, so `--trust` refuses it.
      requestBody: *body
      responses:
        "200":
          description: It is done
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Changed"
                required: [installed]
                properties: { installed: *labels }
        4XX: *error
        5XX: *error
  /teach/update:
    post:
      summary: Install an update, of up to 16 GiB, and change to its bundle
      description: One that is damaged, that this stream cannot run, or that is not signed for `--trust` is refused.
      requestBody: *body
      responses: &bundle
        "200":
          description: The stream answers with that bundle
          content:
            application/json:
              schema:
                type: object
                required: [bundle, previous, classes]
                properties: { bundle: { type: string }, previous: { type: string }, classes: { type: integer } }
        4XX: *error
        5XX: *error
  /teach/rollback:
    post:
      summary: Return to the bundle before the last update
      responses: *bundle
  /teach/settings:
    get:
      summary: The settings that can be changed as it runs, and the state of what they set up
      responses: &settings
        "200":
          description: Passwords are given as `***`, and so is a webhook's path
          content:
            application/json:
              schema:
                type: object
                required: [version, file, settings, lacking, views, fixed, flags, usb, threshold, classes, links, device]
                properties:
                  version: { type: string, description: It changes with the settings }
                  file: { type: string }
                  settings: { type: object, description: "Those that are set, by their keys in the settings file" }
                  lacking: { type: array, items: { type: string }, description: The addresses whose passwords a backup left out }
                  views: { type: array, items: { type: array }, description: The names of each source's views }
                  fixed: { type: array, items: { type: string }, description: The keys that typed flags decide }
                  flags: { type: object, description: "Each key that can be set, with its `help`, its `group` and the `shape` of its value" }
                  usb: { type: array, items: { type: object, required: [name, address] } }
                  threshold: { type: number, description: The one in use }
                  classes: { type: array, items: { type: object, required: [label, offered] } }
                  links: { type: object, additionalProperties: { type: object, required: [ok, state] } }
                  device: { type: object, required: [name, version, bundle, previous, backbone, backend, precision, clock] }
        4XX: *error
        5XX: *error
    post:
      summary: Change some settings, at once and in the settings file, or else none of them
      description: >-
        A source must be a camera. An address that is sent back as it was given keeps its password.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [settings]
              properties:
                settings: { type: object, description: Null unsets a key }
                version: { type: string, description: "With it, the reply is 409 if another change came first" }
      responses: *settings
  /teach/settings/test:
    post:
      summary: Publish to TOPIC/test, post a `test` event to the webhook, or read two Modbus registers
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, required: [link], properties: { link: { enum: [mqtt, webhook, modbus] } } }
      responses:
        "200":
          description: How it went
          content:
            application/json:
              schema:
                type: object
                required: [ok, result]
                properties: { ok: { type: boolean }, result: { type: string } }
        4XX: *error
        5XX: *error
components:
  securitySchemes:
    secret: { type: http, scheme: bearer, description: "It may do everything: MOTE_EDGE_HTTP_SECRET, or the bundle's .taught/secret" }
    key: { type: http, scheme: bearer, description: "It may look, ask and give feedback: MOTE_EDGE_HTTP_KEY, or the bundle's .taught/key" }
  parameters:
    source: { name: source, in: query, description: A source's address, schema: { type: string } }
    region: { name: region, in: query, description: A region's name, schema: { type: string } }
  responses:
    Error:
      description: >-
        400: the request is wrong. 401: the key or secret is. 403: its host or origin is, it needs the secret, or
        teaching is off. 404: there is no such thing. 408: its body took over 30 s, or a file's stalled for as long. 409: another change came first. 413:
        it is too large. 429: too many came, so try again after `Retry-After`. 503: the model or the camera is away.
        504: the trigger's deadline passed. 507: the disk is full or read-only.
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
              pictures: { type: array, items: { type: string }, description: Those that are no longer held }
    Held:
      description: The picture's id, or why it was not held
      content:
        application/json:
          schema:
            type: object
            required: [picture, reason]
            properties: { picture: { type: [string, "null"] }, reason: { enum: [repeated, blurred, null] } }
    Health:
      description: 200 if `ok`. A caller who needs a key and shows none gets only `ok` and `well`.
      content:
        application/json:
          schema:
            type: object
            required: [ok, well, cause, sources, problems, device]
            properties:
              ok: { type: boolean, description: Whether it answers }
              well: { type: boolean, description: Whether it also has no problem }
              cause: { type: [string, "null"], description: "What stops the model, or else its problems" }
              problems:
                type: array
                items:
                  type: object
                  required: [problem, source, cause, since]
                  properties:
                    problem:
                      enum: [covered, dark, blinded, blurred, moved, no_classes, store_damaged, store_repaired, more_unknowns, more_mistakes, precision]
              device:
                type: [object, "null"]
                required: [name, bundle, taught]
                properties: { taught: { type: [string, "null"], description: A fingerprint. Feedback is left out. } }
              sources:
                type: array
                items:
                  type: object
                  required: [source, ok, cause]
                  properties: { source: { type: string }, ok: { type: boolean }, cause: { type: [string, "null"] } }
  schemas:
    Pictures: { type: array, maxItems: 200, items: { type: string, description: A held picture's id or an entry's } }
    Counted:
      type: object
      required: [entries, known, unknown, empty]
      properties: { entries: { type: integer }, known: { type: integer }, unknown: { type: integer }, empty: { type: integer } }
    Accuracy:
      type: object
      required: [feedback, mismatches, wrong_keys, first, offered, pairs]
      properties:
        feedback: { type: integer }
        mismatches: { type: integer }
        wrong_keys: { type: number, description: Their estimated share }
        first: &share
          type: [object, "null"]
          description: "`agreed` counts the keys that agreed. `share` allows for wrong keys, and so does the 95% range."
          required: [agreed, share, low, high]
        offered: *share
        pairs: { type: array, items: { type: object, required: [truth, best, count, of, low, high] } }
    Changed:
      type: object
      required: [undo, version]
      properties:
        undo: { type: [string, "null"], description: What an undo would take back }
        change: { type: [integer, "null"], description: That change's id }
        changed: { type: boolean, description: "In the reply to a POST: false if the device was like that already" }
        version: { type: string, description: Of all that the device was taught }
    Answer:
      type: object
      required: [label, state, class_id, confidence, task]
      properties:
        label: { type: [string, "null"], description: Null unless the state is known }
        state: { enum: [known, unknown, empty] }
        class_id: { type: [integer, "null"] }
        confidence: { type: number }
        task: { type: [string, "null"] }
        inspection: { $ref: "#/components/schemas/Inspection" }
    Inspection:
      type: [object, "null"]
      description: Only where parts are inspected. Null for an empty scene.
      required: [pass, reason, product, score, threshold, box, defects]
      properties:
        pass: { type: boolean }
        reason: { enum: [defect, unknown, wrong_product, no_good_parts, not_checked, null] }
        product: { type: [string, "null"], description: The class whose good parts it was compared with }
        score: { type: [number, "null"], description: A higher one is worse }
        threshold: { type: [number, "null"] }
        box: { $ref: "#/components/schemas/Box" }
        defects:
          type: array
          items: { type: object, required: [box, score], properties: { box: { $ref: "#/components/schemas/Box" }, score: { type: number } } }
    Products:
      type: array
      items:
        type: object
        required: [label, class_id, find, good, defects, tiles, any_angle, sensitivity, threshold, false_alarms, scores, report]
        properties:
          find: { type: boolean, description: Whether its parts are things in boxes }
          good: { type: integer }
          defects: { type: integer }
          false_alarms: { type: number, description: The least share that so many photos can promise }
          scores: { type: array, items: { type: number }, description: "Of the good parts, each left out in turn" }
          report: { type: array, items: { type: string }, description: The same in words }
    Yield:
      type: object
      required: [passed, rejected, yield]
      properties: { passed: { type: integer }, rejected: { type: integer }, yield: { type: [number, "null"] } }
    Box: { type: array, minItems: 4, maxItems: 4, items: { type: number }, description: "x0, y0, x1, y1, in pixels" }
    Objects:
      type: array
      items:
        $ref: "#/components/schemas/Answer"
        required: [box]
        properties: { box: { $ref: "#/components/schemas/Box" }, track: { type: integer } }
    Totals:
      type: object
      required: [total, counts]
      properties:
        total: { type: integer }
        counts: &labelled { type: object, additionalProperties: { type: integer } }
        unknown: { type: integer, description: "With --find: things with no label, which are not in the total" }
        directions: { type: object, additionalProperties: *labelled, description: With --line }
        since: { type: number, description: "When counting began, in seconds since 1970" }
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
