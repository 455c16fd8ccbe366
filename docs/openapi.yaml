openapi: 3.0.3
info:
  title: hookmend events API
  version: "1"
  description: |
    Reads the webhooks that `hookmend serve` has received. `hookmend token create` makes a token.
    A token sees only the events of its repositories. An unknown parameter is a 400, since a misspelt filter would match everything.
    Cursors and ids are strings of digits, because they can be too long for a float. Later releases may add fields.
security:
  - token: []
paths:
  /api/events:
    get:
      operationId: events
      summary: List or follow the matching events, oldest first
      parameters:
        - &repo {$ref: "#/components/parameters/repo"}
        - &event {$ref: "#/components/parameters/event"}
        - &ignore-sender {$ref: "#/components/parameters/ignore-sender"}
        - &where {$ref: "#/components/parameters/where"}
        - &subject {$ref: "#/components/parameters/subject"}
        - &pr {$ref: "#/components/parameters/pr"}
        - &since {$ref: "#/components/parameters/since"}
        - &cursor {$ref: "#/components/parameters/cursor"}
        - {name: limit, in: query, description: End after this many events., schema: {type: integer, minimum: 1}, example: 1}
        - {name: follow, in: query, description: Go on as events arrive., schema: {type: boolean, default: false}, example: false}
      responses:
        "200":
          description: |
            One event a line. A quiet stream has an empty line every 15 seconds.
            A stream that is cut short breaks the connection; ask again from the last cursor.
            If the cause is that the token has expired, the last line is a JSON string that says so.
          content:
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/Event"}
        "400": &bad {$ref: "#/components/responses/BadRequest"}
        "401": &unauthorized {$ref: "#/components/responses/Unauthorized"}
        "503": &unavailable {$ref: "#/components/responses/Unavailable"}
  /api/wait:
    get:
      operationId: wait
      summary: Wait for the first matching event
      description: Without `cursor` or `since`, it looks only at events that arrive after the request.
      parameters:
        - *repo
        - *event
        - *ignore-sender
        - *where
        - *subject
        - *pr
        - *since
        - *cursor
        - {name: timeout, in: query, description: How long to wait. 0s looks once., schema: {type: string, default: 1m}, example: 0s}
      responses:
        "200":
          description: The event.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Event"}
        "204":
          description: None came in time.
          headers:
            X-Cursor:
              description: How far the server has looked. Ask again from here, and nothing is skipped.
              required: true
              schema: {$ref: "#/components/schemas/Digits"}
        "400": *bad
        "401": *unauthorized
        "503": *unavailable
  /api/stats:
    get:
      operationId: stats
      summary: Count the events from `since` on, and how many of them the other filters match
      parameters:
        - *repo
        - *event
        - *ignore-sender
        - *where
        - *subject
        - *pr
        - *since
        - {name: by, in: query, schema: {type: string, enum: [event, repository, sender], default: event}, example: sender}
      responses:
        "200":
          description: The counts, with the largest group first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Stats"}
        "400": *bad
        "401": *unauthorized
        "503": *unavailable
  /api/cursor:
    get:
      operationId: cursor
      summary: The cursor of the newest event that the token sees
      responses:
        "200":
          description: The cursor, which is 0 if there is no event.
          content:
            application/json:
              schema:
                type: object
                required: [cursor]
                properties:
                  cursor: {$ref: "#/components/schemas/Digits"}
        "400": *bad
        "401": *unauthorized
        "503": *unavailable
  /api/state:
    get:
      operationId: state
      summary: What received events say about a run, a commit, a branch, a pull request or a conversation
      description: The forms of `hookmend wait` judge these facts. Give at least one of `run`, `sha`, `branch`, `pr` and `comments`.
      parameters:
        - {name: repo, in: query, required: true, schema: {type: string}, example: acme/api}
        - {name: run, in: query, description: A workflow run's id., schema: {type: integer}, example: 7}
        - {name: sha, in: query, description: The commit whose checks are wanted., schema: {type: string}, example: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
        - {name: branch, in: query, description: The branch whose head is wanted., schema: {type: string}, example: main}
        - {name: pr, in: query, description: The pull request whose head and state are wanted., schema: {type: integer}, example: 42}
        - {name: comments, in: query, description: The issue or pull request whose comments and reviews are wanted., schema: {type: integer}, example: 42}
        - *cursor
        - {name: timeout, in: query, description: How long to wait if there is nothing after the cursor., schema: {type: string, default: 0s}, example: 0s}
        - {name: text-after, in: query, description: Leave out the text of comments up to this cursor., schema: {type: integer}, example: 0}
        - {name: text-since, in: query, description: Leave out the text of comments received before this time., schema: {type: string}, example: 1h}
      responses:
        "200":
          description: The facts of the events after the cursor.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/State"}
        "400": *bad
        "401": *unauthorized
        "403":
          description: The token cannot see the repository.
          content: &error
            application/json:
              schema: {$ref: "#/components/schemas/Error"}
        "503": *unavailable
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    repo: {name: repo, in: query, description: Any of these repositories., schema: &list {type: array, items: {type: string}}, example: [acme/api]}
    event: {name: event, in: query, description: "Any of these, each EVENT, EVENT.ACTION or pr-comment.", schema: *list, example: [pr-comment]}
    ignore-sender: {name: ignore-sender, in: query, description: None of these logins., schema: *list, example: [my-bot]}
    where: {name: where, in: query, description: All of these hold. Each is PATH=VALUE or PATH!=VALUE., schema: *list, example: ["action!=deleted"]}
    subject: {name: subject, in: query, description: About any of these subjects., schema: *list, example: ["acme/api#42"]}
    pr: {name: pr, in: query, description: About the pull request with this number., schema: {type: integer, minimum: 1}, example: 42}
    since: {name: since, in: query, description: "Received from this time on: 90m, 2d or RFC 3339.", schema: {type: string}, example: 1h}
    cursor: {name: cursor, in: query, description: After the event with this cursor., schema: {$ref: "#/components/schemas/Digits"}, example: "0"}
  responses:
    BadRequest: {description: "A parameter is unknown or malformed, or the cursor is past the newest event.", content: *error}
    Unauthorized: {description: "The token is missing, wrong, revoked, expired or only for the console.", content: *error}
    Unavailable: {description: "There are too many readers, or the ledger does not answer. Try again.", content: *error}
  schemas:
    Digits: {type: string, pattern: "^[0-9]+$"}
    Time: {type: string, format: date-time, nullable: true}
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
    Event:
      type: object
      required: [cursor, guid, hook_id, event, action, repository, sender, size, received_at, payload]
      properties:
        cursor: &digits {$ref: "#/components/schemas/Digits"}
        guid: {type: string}
        hook_id: *digits
        event: {type: string}
        action: {type: string}
        repository: {type: string, description: Empty if the event has none.}
        sender: {type: string}
        size: {type: integer, description: The body's bytes.}
        received_at: &time {$ref: "#/components/schemas/Time"}
        payload: {nullable: true, description: "GitHub's payload, or null if the body was not JSON."}
        rebuilt: {type: boolean, description: "True if the event came with the header X-Hookmend-Rebuilt, and otherwise absent."}
        twin_of: {type: string, description: "The GUID of an earlier event that announced the same thing, if there is one. One of the two is rebuilt."}
    Amount:
      type: object
      required: [count, share, bytes]
      properties: &amount
        count: {type: integer}
        share: {type: number, minimum: 0, maximum: 1}
        bytes: {type: integer}
    Stats:
      type: object
      required: [by, total, matched, groups]
      properties:
        by: {type: string}
        total: {$ref: "#/components/schemas/Amount"}
        matched: {$ref: "#/components/schemas/Amount"}
        groups:
          type: array
          items:
            type: object
            required: [name, count, share, bytes, matched]
            properties:
              <<: *amount
              name: {type: string}
              matched: {type: integer}
    State:
      type: object
      required: [cursor]
      properties:
        cursor: *digits
        received: {type: array, items: {type: string}, description: The kinds of event that the inbox has had from the repository. Only a first page has it.}
        heard_at: *time
        owed_at: *time
        branch_runs: {type: array, items: {$ref: "#/components/schemas/Head"}, description: The commits that pushes to `branch` have started runs for.}
        pruned: {type: boolean, description: Some events of the commit's checks have lost their payloads.}
        pruned_attempt: {type: integer, description: The latest attempt of `run` that has an event without its payload. Ask without `sha` to get it.}
        checks: {type: array, items: {$ref: "#/components/schemas/Check"}}
        heads: {type: array, items: {$ref: "#/components/schemas/Head"}}
        pull_requests: {type: array, items: {$ref: "#/components/schemas/PullRequest"}}
        comments: {type: array, items: {$ref: "#/components/schemas/Comment"}}
    Check:
      type: object
      properties:
        kind: {type: string}
        id: *digits
        suite: *digits
        name: {type: string}
        sha: {type: string}
        attempt: {type: integer}
        workflow: *digits
        trigger: {type: string, description: The event that started a workflow run.}
        branch: {type: string, description: "A workflow run's head, as OWNER:BRANCH."}
        awaits_approval: {type: boolean}
        conclusion: {type: string}
        url: {type: string}
        started_at: *time
        changed_at: *time
    Head:
      type: object
      properties:
        sha: {type: string, description: Empty once a branch is deleted.}
        before: {type: string}
        repository: {type: string, description: Where a pull request's commits are pushed to.}
        branch: {type: string}
        at: *time
    PullRequest:
      type: object
      properties:
        state: {type: string}
        url: {type: string}
        at: *time
        queue:
          type: object
          description: Set if the event changes whether the merge queue has thrown it out.
          properties:
            thrown_out: {type: boolean}
            reason: {type: string}
            cursor: *digits
    Comment:
      type: object
      properties:
        kind: {type: string}
        id: *digits
        author: {type: string}
        association: {type: string}
        outsider: {type: boolean, description: "The repository is public, and the author is no owner, member or collaborator."}
        text: {type: string}
        state: {type: string, description: Of a review.}
        path: {type: string, description: The file that a comment on a line is in.}
        url: {type: string}
        at: *time
        cursor: *digits
        received_at: *time
