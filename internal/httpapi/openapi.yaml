openapi: 3.1.0
info:
  title: Winnow
  version: "1"
  description: |
    Any node answers for the whole cluster. Users and ACLs are those of the Kafka port.
    Keys and values travel only in bodies. A request with an unknown field is refused;
    responses may gain fields. `unreachable` lists the brokers that gave no answer.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: /api/v1
security:
  - basic: []
  - certificate: []
  - {}

paths:
  /cluster:
    get:
      operationId: getCluster
      summary: "Brokers, disks, and the cleaning that is overdue or due next"
      description: Needs Describe on the cluster.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /cluster/settings:
    get:
      operationId: getDefaults
      summary: "The cluster's defaults for topics"
      description: Needs DescribeConfigs on the cluster.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}}
        default: {$ref: "#/components/responses/Failure"}
    patch:
      operationId: alterDefaults
      summary: "Change defaults, all or none"
      description: Needs AlterConfigs on the cluster.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SettingsChange"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /cluster/settings/preview:
    post:
      operationId: previewDefaults
      summary: "Check a change of defaults and tell what it would delete"
      description: Needs AlterConfigs on the cluster.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SettingsChange"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/SettingsPreview"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics:
    get:
      operationId: listTopics
      summary: "Topics with their true counts and longest lifetimes"
      description: Needs Describe on each topic listed.
      parameters:
        - {name: internal, in: query, schema: {type: boolean}, description: "Include the broker's own topics."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/TopicList"}}}}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: createTopic
      summary: "Create a topic"
      description: Needs Create on the topic or the cluster.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NewTopic"}}}}
      responses:
        "201": {description: Created, content: {application/json: {schema: {$ref: "#/components/schemas/TopicSummary"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}:
    parameters: [{$ref: "#/components/parameters/topic"}]
    get:
      operationId: getTopic
      summary: "Partitions, segments, duties, groups and recent cleanings"
      description: Needs Describe and DescribeConfigs on the topic.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Topic"}}}}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: deleteTopic
      summary: "Delete a topic and its records"
      description: Needs Delete on the topic.
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/partitions:
    parameters: [{$ref: "#/components/parameters/topic"}]
    post:
      operationId: growTopic
      summary: "Raise the number of partitions"
      description: Needs Alter on the topic.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Growth"}}}}
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/settings:
    parameters: [{$ref: "#/components/parameters/topic"}]
    get:
      operationId: getSettings
      summary: "A topic's settings, with their sources"
      description: Needs DescribeConfigs on the topic.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}}
        default: {$ref: "#/components/responses/Failure"}
    patch:
      operationId: alterSettings
      summary: "Change settings, all or none"
      description: Needs AlterConfigs on the topic.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SettingsChange"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/settings/preview:
    parameters: [{$ref: "#/components/parameters/topic"}]
    post:
      operationId: previewSettings
      summary: "Check a change and tell what it would delete"
      description: Needs AlterConfigs on the topic.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SettingsChange"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/SettingsPreview"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/explain:
    parameters: [{$ref: "#/components/parameters/topic"}]
    get:
      operationId: explain
      summary: "What will be cleaned, when, and what holds it back"
      description: Needs Describe and DescribeConfigs on the topic.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/compactions:
    parameters: [{$ref: "#/components/parameters/topic"}]
    post:
      operationId: compact
      summary: "Start compacting every replica now"
      description: Needs Alter on the topic.
      responses:
        "202": {description: Started, content: {application/json: {schema: {$ref: "#/components/schemas/Compaction"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/compactions/{id}:
    parameters: [{$ref: "#/components/parameters/topic"}, {$ref: "#/components/parameters/id"}]
    get:
      operationId: getCompaction
      summary: "How far a compaction has come; any node can tell"
      description: Needs Describe on the topic.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Compaction"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/purge:
    parameters: [{$ref: "#/components/parameters/topic"}]
    post:
      operationId: purge
      summary: "Remove every record, under any policy"
      description: Needs Delete on the topic.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Confirmation"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Purged"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/damage:
    parameters: [{$ref: "#/components/parameters/topic"}]
    get:
      operationId: listDamage
      summary: "The stretches that the partitions' leaders have found unreadable"
      description: Needs Delete on the topic, or Alter on the cluster for an internal one.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/DamageList"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/damage/drop:
    parameters: [{$ref: "#/components/parameters/topic"}]
    post:
      operationId: dropDamage
      summary: "Give up exactly the listed stretches, and list those that are left"
      description: Needs the same right. It is refused for a partition that has another replica in sync.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/DamageList"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/DamageList"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/records:
    parameters: [{$ref: "#/components/parameters/topic"}]
    get:
      operationId: readRecords
      summary: "A page of one partition's committed records"
      description: Needs Read on the topic.
      parameters:
        - {name: partition, in: query, schema: {type: integer}, description: "The default is 0."}
        - {name: offset, in: query, schema: {type: integer}, description: "Where to begin. The default is the log start; -1 gives the last records."}
        - {name: timestamp_ms, in: query, schema: {type: integer}, description: "Begin at this time instead."}
        - {name: limit, in: query, schema: {type: integer}, description: "Up to 1000; the default is 50. A page also ends at 2 MiB."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/RecordPage"}}}}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: writeRecord
      summary: "Write one record or tombstone, with acks=all"
      description: Needs Write on the topic.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Record"}}}}
      responses:
        "201": {description: Created, content: {application/json: {schema: {$ref: "#/components/schemas/Record"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/get:
    parameters: [{$ref: "#/components/parameters/topic"}]
    post:
      operationId: getKey
      summary: "A key's latest committed record"
      description: Needs Read on the topic.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Lookup"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/history:
    parameters: [{$ref: "#/components/parameters/topic"}]
    post:
      operationId: getKeyHistory
      summary: "A key's records, and when each goes"
      description: Needs Read on the topic.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/KeyHistory"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /topics/{topic}/snapshot:
    parameters: [{$ref: "#/components/parameters/topic"}]
    get:
      operationId: snapshot
      summary: "The latest record of every key that is not deleted"
      description: Needs Read on the topic.
      responses:
        "200": {description: "One record a line. A failure part-way breaks the connection.", content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Record"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /erasures:
    post:
      operationId: erase
      summary: "Remove keys' records from every replica"
      description: Needs Delete on every topic.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Erasure"}}}}
      responses:
        "202": {description: Started, content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /erasures/dry-run:
    post:
      operationId: eraseDryRun
      summary: "Count what an erasure would remove"
      description: Needs Delete on every topic.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Erasure"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ErasureEstimate"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /receipts:
    get:
      operationId: listReceipts
      summary: "Receipts of erasures, newest first"
      description: Needs Describe on all of a receipt's topics.
      parameters:
        - {name: topic, in: query, schema: {type: string}, description: "Only those for this topic."}
        - {name: reference, in: query, schema: {type: string}, description: "Only those with this reference."}
        - {name: state, in: query, schema: {type: string}, description: "pending, complete or incomplete."}
        - {name: before, in: query, schema: {type: string}, description: "Only those older than the receipt with this id."}
        - {name: limit, in: query, schema: {type: integer}, description: "Up to 10000; the default is 100."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/ReceiptList"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /receipts/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getReceipt
      summary: "One receipt"
      description: Needs Describe on all of its topics.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /groups:
    get:
      operationId: listGroups
      summary: "Groups with their members, lag and risk of loss"
      description: Needs Describe on each group listed.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GroupList"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /groups/{group}:
    parameters: [{$ref: "#/components/parameters/group"}]
    get:
      operationId: getGroup
      summary: "One group"
      description: Needs Describe on the group.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Group"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /audit:
    get:
      operationId: audit
      summary: "Hold every topic against a deadline"
      description: Needs Describe on each topic listed, DescribeConfigs to judge it and Read to sample it.
      parameters:
        - {name: deadline_ms, in: query, required: true, schema: {type: integer}, description: "Within what time data must be gone."}
        - {name: internal, in: query, schema: {type: boolean}, description: "Include the broker's own topics."}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/AuditReport"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: "This file"
      description: Needs no right.
      responses:
        "200": {description: OK, content: {application/yaml: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Failure"}

components:
  securitySchemes:
    basic: {type: http, scheme: basic, description: A PLAIN or SCRAM user of the Kafka port.}
    certificate: {type: mutualTLS}
  parameters:
    topic: {name: topic, in: path, required: true, schema: {type: string}}
    group: {name: group, in: path, required: true, schema: {type: string}}
    id: {name: id, in: path, required: true, schema: {type: string}}
  responses:
    Failure:
      description: Refused or failed. 503 is worth trying again.
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
  schemas:
    Assigned:
      type: object
      properties:
        topic: {type: string}
        partitions: {type: array, items: {type: integer, format: int32}}
    AuditReport:
      type: object
      properties:
        ok: {type: boolean}
        broker: {type: string}
        cluster_id: {type: string}
        audited_at: {type: string, format: date-time}
        deadline_ms: {type: integer, format: int64}
        topics: {type: array, items: {$ref: "#/components/schemas/TopicAudit"}}
        sampled: {type: string}
        unseen: {type: array, items: {type: string}}
        disclaimer: {type: string}
    Broker:
      description: "What only the node itself knows is zero unless it is reachable."
      type: object
      properties:
        id: {type: integer, format: int32}
        address: {type: string}
        rack: {type: string}
        state: {type: string}
        version: {type: string}
        reachable: {type: boolean}
        replicas: {type: integer}
        leaders: {type: integer}
        bytes: {type: integer, format: int64}
        disks: {type: array, items: {$ref: "#/components/schemas/Disk"}}
    Cleaning:
      type: object
      properties:
        partition: {type: integer, format: int32}
        broker: {type: integer, format: int32}
        action: {type: string}
        reason: {type: string}
        started_at: {type: string, format: date-time}
        finished_at: {type: string, format: date-time}
        bytes_before: {type: integer, format: int64}
        bytes_after: {type: integer, format: int64}
        records_before: {type: integer, format: int64}
        records_after: {type: integer, format: int64}
    Compaction:
      description: "Figures are those of one copy of the partitions that are done."
      type: object
      properties:
        id: {type: string}
        topic: {type: string}
        state: {type: string, description: "running, done or failed."}
        done_replicas: {type: integer}
        total_replicas: {type: integer}
        percent: {type: integer}
        records_before: {type: integer, format: int64}
        records_after: {type: integer, format: int64}
        bytes_before: {type: integer, format: int64}
        bytes_after: {type: integer, format: int64}
        held_records: {type: integer, format: int64}
        notes: {type: array, items: {type: string}}
    Confirmation:
      type: object
      required: [confirm]
      properties:
        confirm: {type: string, description: "The topic's name once more."}
    Disk:
      type: object
      properties:
        path: {type: string}
        total_bytes: {type: integer, format: int64}
        free_bytes: {type: integer, format: int64}
        full: {type: boolean}
        error: {type: string}
    Duty:
      description: "Cleaning that a replica owes."
      type: object
      properties:
        topic: {type: string}
        partition: {type: integer, format: int32}
        broker: {type: integer, format: int32}
        action: {type: string, description: "roll, delete or sweep."}
        reason: {type: string}
        hold: {type: string, description: "What keeps it from being done, or empty."}
        starts_at: {type: string, format: date-time}
        due_at: {type: [string, "null"], format: date-time, description: "The promised finish, if there is a promise."}
        overdue_ms: {type: integer, format: int64}
        failure: {type: string}
        text: {type: string}
    Erasure:
      description: "Give `topic` or `pattern`, and `keys`, `keys_base64` or both."
      type: object
      properties:
        topic: {type: string}
        pattern: {type: string, description: "A regular expression for whole topic names."}
        topic_ids: {type: array, items: {type: string}, description: "A dry run's `topic_ids`. The erasure then covers no other topic, and fails if one of these is gone."}
        keys: {type: array, items: {type: string}}
        keys_base64: {type: array, items: {type: string}}
        reference: {type: string}
        no_tombstone: {type: boolean}
        confirm: {type: string, description: "The topic or the pattern once more. A dry run does not need it."}
    ErasureEstimate:
      type: object
      properties:
        topics: {type: array, items: {type: string}}
        topic_ids: {type: array, items: {type: string}}
        keys: {type: integer}
        keys_found: {type: integer}
        unmatched_keys: {type: array, items: {type: integer}, description: "The places of the keys that have no record, from 0, counting `keys` and then `keys_base64`."}
        records: {type: integer, format: int64}
        partitions: {type: array, items: {$ref: "#/components/schemas/PartitionCount"}}
        unread: {type: array, items: {type: string}, description: "A sentence for each partition whose damage could not be searched."}
    Evidence:
      type: object
      properties:
        partitions: {type: integer}
        offsets: {type: integer, format: int64}
        bytes: {type: integer, format: int64}
        sampled_partitions: {type: integer}
        sampled_records: {type: integer, format: int64}
        complete: {type: boolean}
        oldest_record_at: {type: [string, "null"], format: date-time}
        newest_record_at: {type: [string, "null"], format: date-time}
        quiet_since: {type: [string, "null"], format: date-time}
        overwritten_values: {type: integer, format: int64}
        overwritten_since: {type: [string, "null"], format: date-time}
        null_texts: {type: integer, format: int64}
        keys_in_several_partitions: {type: integer, format: int64}
        keyless_records: {type: integer, format: int64}
        horizon_at: {type: [string, "null"], format: date-time}
    DamageList:
      type: object
      properties:
        damage:
          type: array
          items:
            type: object
            properties:
              partition: {type: integer}
              broker: {type: integer}
              file: {type: string}
              position: {type: integer, format: int64}
              bytes: {type: integer, format: int64}
              first_offset: {type: integer, format: int64}
              next_offset: {type: integer, format: int64, description: "The offset after the last that may be lost."}
    Explanation:
      allOf: [{$ref: "#/components/schemas/Topic"}]
      type: object
      properties:
        settings: {type: array, items: {$ref: "#/components/schemas/Setting"}}
        sections: {type: array, items: {$ref: "#/components/schemas/Section"}}
    Failure:
      description: "The body of every response with a status of 400 or more."
      type: object
      properties:
        error: {type: string}
        code: {type: string, description: "The name of Kafka's error code or, where there is none, of the status."}
        fields: {type: object, additionalProperties: {type: string}, description: "A message for each field or setting that was refused."}
    Finding:
      type: object
      properties:
        code: {type: string}
        exceeds: {type: boolean}
        text: {type: string}
    Fix:
      type: object
      properties:
        command: {type: string}
        settings: {type: object, additionalProperties: {type: string}}
        sufficient: {type: boolean}
        note: {type: string}
    FormerDisk:
      description: A disk that left the cluster with a copy of one of a receipt's topics, and was not checked.
      type: object
      properties:
        id: {type: string, description: "The `directory.id` in its meta.properties."}
        broker: {type: integer, format: int32}
        left_at: {type: string, format: date-time}
        awaited: {type: boolean, description: "It left while the receipt waited for it, and not before the order."}
    Group:
      type: object
      properties:
        id: {type: string}
        type: {type: string}
        state: {type: string}
        members: {type: array, items: {$ref: "#/components/schemas/Member"}}
        positions: {type: array, items: {$ref: "#/components/schemas/Position"}}
        lag: {type: integer, format: int64}
        warning: {type: string}
    GroupList:
      type: object
      properties:
        groups: {type: array, items: {$ref: "#/components/schemas/Group"}}
        unreachable: {type: array, items: {type: integer, format: int32}}
    Growth:
      type: object
      required: [partitions]
      properties:
        partitions: {type: integer, format: int32, description: The new total.}
    Key:
      description: Text that is valid UTF-8 goes under `key`, and any other bytes under `key_base64`.
      type: object
      properties:
        key: {type: [string, "null"]}
        key_base64: {type: string, contentEncoding: base64}
    KeyHistory:
      type: object
      properties:
        versions: {type: array, items: {$ref: "#/components/schemas/KeyVersion"}}
        truncated: {type: boolean}
        sentences: {type: array, items: {type: string}}
    KeyVersion:
      type: object
      properties:
        record: {$ref: "#/components/schemas/Record"}
        state: {type: string, description: "current, tombstone or overwritten, within its partition."}
        gone_by: {type: [string, "null"], format: date-time, description: "When it is off the disk at the latest, or null if nothing promises that."}
    Lifetimes:
      description: "The longest that data can stay on the disk. Null is no limit."
      type: object
      properties:
        record_ms: {type: [integer, "null"], format: int64}
        overwritten_ms: {type: [integer, "null"], format: int64}
        deleted_key_ms: {type: [integer, "null"], format: int64}
    Lookup:
      description: "A key's latest committed record, which may be a tombstone. If there is none, the record's fields are absent."
      allOf: [{$ref: "#/components/schemas/Record"}]
      type: object
      properties:
        found: {type: boolean, description: "The key has a value."}
        partitions: {type: array, items: {type: integer, format: int32}}
    Member:
      type: object
      properties:
        id: {type: string}
        instance_id: {type: string}
        client_id: {type: string}
        client_host: {type: string}
        assignment: {type: array, items: {$ref: "#/components/schemas/Assigned"}}
    NewTopic:
      description: "A count of 0 takes the broker's default."
      type: object
      required: [name]
      properties:
        name: {type: string}
        partitions: {type: integer, format: int32}
        replication_factor: {type: integer, format: int32}
        settings: {type: object, additionalProperties: {type: string}}
    Overview:
      description: "The cluster. Totals cover the topics that the caller may see."
      type: object
      properties:
        cluster_id: {type: string}
        controller: {type: integer, format: int32}
        now: {type: string, format: date-time}
        brokers: {type: array, items: {$ref: "#/components/schemas/Broker"}}
        topics: {type: integer}
        partitions: {type: integer}
        offline_partitions: {type: integer}
        under_replicated_partitions: {type: integer}
        bytes: {type: integer, format: int64}
        records: {type: integer, format: int64}
        overdue: {type: array, items: {$ref: "#/components/schemas/Duty"}}
        upcoming: {type: array, items: {$ref: "#/components/schemas/Duty"}}
        unreachable: {type: array, items: {type: integer, format: int32}}
    Page:
      type: object
      properties:
        records: {type: array, items: {$ref: "#/components/schemas/Record"}}
        next_offset: {type: integer, format: int64}
        start_offset: {type: integer, format: int64}
        end_offset: {type: integer, format: int64}
    Pair:
      description: A value is spelt as a key is. In a record, a null `value` is a tombstone.
      allOf: [{$ref: "#/components/schemas/Key"}]
      type: object
      properties:
        value: {type: [string, "null"]}
        value_base64: {type: string, contentEncoding: base64}
    Partition:
      description: "A partition as its leader holds it or, failing that, another replica."
      type: object
      properties:
        partition: {type: integer, format: int32}
        leader: {type: integer, format: int32}
        broker: {type: integer, format: int32, description: "Whose copy the figures describe, or -1 if no replica answered."}
        replicas: {type: array, items: {type: integer, format: int32}}
        in_sync: {type: array, items: {type: integer, format: int32}}
        start_offset: {type: integer, format: int64}
        clean_offset: {type: integer, format: int64}
        last_stable_offset: {type: integer, format: int64}
        high_watermark: {type: integer, format: int64}
        end_offset: {type: integer, format: int64}
        records: {type: integer, format: int64, description: "What is on the disk, tombstones included."}
        tombstones: {type: integer, format: int64}
        null_texts: {type: integer, format: int64}
        bytes: {type: integer, format: int64}
        damaged_bytes: {type: integer, format: int64}
        full_disks:
          type: array
          description: The data folders of its replicas that refuse writes for lack of space.
          items: {type: object, properties: {broker: {type: integer}, path: {type: string}}}
        dirty_ratio: {type: number}
        oldest_record_at: {type: [string, "null"], format: date-time}
        newest_record_at: {type: [string, "null"], format: date-time}
        expired_on_arrival: {type: integer, format: int64, description: "Counted since the broker started."}
        segment_count: {type: integer}
        segments: {type: array, items: {$ref: "#/components/schemas/Segment"}}
        next_duty: {oneOf: [{$ref: "#/components/schemas/Duty"}, {type: "null"}]}
        duties: {type: array, items: {$ref: "#/components/schemas/Duty"}, description: "All that is pending if nothing more is written, soonest first."}
        overdue: {type: array, items: {$ref: "#/components/schemas/Duty"}, description: "The latest duty of each replica that is behind."}
        running: {oneOf: [{$ref: "#/components/schemas/Progress"}, {type: "null"}]}
    PartitionCount:
      type: object
      properties:
        topic: {type: string}
        partition: {type: integer, format: int32}
        records: {type: integer, format: int64}
    PartitionReceipt:
      type: object
      properties:
        topic: {type: string}
        topic_id: {type: string}
        partition: {type: integer, format: int32}
        fence: {type: [integer, "null"], format: int64, description: "The offset below which the keys are erased; null until it is committed."}
        records: {type: integer, format: int64}
        tombstones: {type: integer, format: int64}
        replicas: {type: array, items: {$ref: "#/components/schemas/ReplicaReceipt"}}
        waiting_for: {type: string}
    Position:
      description: "Where a group stands in a partition."
      type: object
      properties:
        group: {type: string}
        topic: {type: string}
        partition: {type: integer, format: int32}
        offset: {type: integer, format: int64}
        end_offset: {type: integer, format: int64, description: "-1 if the leader did not answer."}
        lag: {type: integer, format: int64}
        lost_offsets: {type: integer, format: int64, description: "Unread offsets that are below the log start already."}
        loses_records_at: {type: [string, "null"], format: date-time}
        loses_tombstones_at: {type: [string, "null"], format: date-time}
    Progress:
      type: object
      properties:
        reason: {type: string}
        done_bytes: {type: integer, format: int64}
        total_bytes: {type: integer, format: int64}
    Purged:
      type: object
      properties:
        topic: {type: string}
        records_removed: {type: integer, format: int64}
        partitions: {type: array, items: {$ref: "#/components/schemas/PurgedPartition"}}
        notes: {type: array, items: {type: string}}
    PurgedPartition:
      type: object
      properties:
        partition: {type: integer, format: int32}
        start_offset: {type: integer, format: int64}
        records_removed: {type: integer, format: int64}
    Receipt:
      type: object
      properties:
        id: {type: string}
        state: {type: string, description: "pending; then complete, or incomplete if a disk left the cluster before it confirmed."}
        topics: {type: array, items: {type: string}}
        reference: {type: string}
        requested_by: {type: string}
        requested_at: {type: string, format: date-time}
        completed_at: {type: [string, "null"], format: date-time, description: "When it stopped being pending."}
        keys: {type: integer}
        keys_found: {type: integer}
        records_removed: {type: integer, format: int64}
        tombstones: {type: integer, format: int64}
        tombstones_expire_at: {type: [string, "null"], format: date-time}
        blocked: {type: boolean, description: "Nothing can be done until a broker returns or damaged bytes are gone."}
        missing_brokers: {type: array, items: {type: integer, format: int32}, description: "Those that it still waits for."}
        unchecked_brokers: {type: array, items: {type: integer, format: int32}, description: "Those whose disk left the cluster before it confirmed."}
        former_disks: {type: array, items: {$ref: "#/components/schemas/FormerDisk"}}
        partitions: {type: array, items: {$ref: "#/components/schemas/PartitionReceipt"}}
    ReceiptList:
      type: object
      properties:
        receipts: {type: array, items: {$ref: "#/components/schemas/Receipt"}}
    Record:
      description: To write one, only the value is required. The partition then follows from the key, as in Kafka.
      allOf: [{$ref: "#/components/schemas/Pair"}]
      type: object
      properties:
        partition: {type: integer, format: int32}
        offset: {type: integer, format: int64}
        timestamp_ms: {type: integer, format: int64}
        headers: {type: array, items: {$ref: "#/components/schemas/Pair"}}
    RecordPage:
      description: "Offsets from `from_offset` to `next_offset` that no record has were removed, were aborted or hold transaction markers."
      allOf: [{$ref: "#/components/schemas/Page"}]
      type: object
      properties:
        from_offset: {type: integer, format: int64}
    ReplicaReceipt:
      type: object
      properties:
        broker: {type: integer, format: int32}
        state: {type: string, description: "pending or damaged until it confirms; then erased or removed. unregistered if it left the cluster first."}
        confirmed_at: {type: [string, "null"], format: date-time}
    Section:
      type: object
      properties:
        title: {type: string}
        sentences: {type: array, items: {type: string}}
        warning: {type: boolean}
    Segment:
      description: "A segment or, in a long log, `count` neighbours in one state."
      type: object
      properties:
        state: {type: string, description: "clean, dirty, closed or active."}
        count: {type: integer}
        base_offset: {type: integer, format: int64}
        next_offset: {type: integer, format: int64}
        bytes: {type: integer, format: int64}
        records: {type: integer, format: int64}
        tombstones: {type: integer, format: int64}
        damaged_bytes: {type: integer, format: int64}
        oldest_at: {type: [string, "null"], format: date-time}
        newest_at: {type: [string, "null"], format: date-time}
    Setting:
      description: "A topic's setting or, under its broker name, the cluster's default for it."
      type: object
      properties:
        name: {type: string}
        value: {type: string}
        human: {type: string}
        source: {type: string}
        overridden: {type: boolean}
        inherited: {type: string, description: "What a reset would give."}
        help: {type: string}
        choices: {type: array, items: {type: string}}
        list: {type: boolean}
        unit: {type: string}
        cleanup: {type: boolean}
    Settings:
      type: object
      properties:
        settings: {type: array, items: {$ref: "#/components/schemas/Setting"}}
    SettingsChange:
      description: "Values may be typed with units, such as 7d or 1GiB."
      type: object
      properties:
        set: {type: object, additionalProperties: {type: string}}
        reset: {type: array, items: {type: string}}
    SettingsPreview:
      type: object
      properties:
        topics: {type: array, items: {$ref: "#/components/schemas/TopicEffect"}}
        kept: {type: array, items: {type: string}, description: "Topics that keep their own value of a changed default."}
        bytes: {type: integer, format: int64}
        records: {type: integer, format: int64}
        unreachable: {type: array, items: {type: integer, format: int32}}
    Topic:
      allOf: [{$ref: "#/components/schemas/TopicSummary"}]
      type: object
      properties:
        now: {type: string, format: date-time}
        partition_details: {type: array, items: {$ref: "#/components/schemas/Partition"}}
        groups: {type: array, items: {$ref: "#/components/schemas/Position"}}
        cleanings: {type: array, items: {$ref: "#/components/schemas/Cleaning"}}
        unreachable: {type: array, items: {type: integer, format: int32}}
    TopicAudit:
      type: object
      properties:
        topic: {type: string}
        ok: {type: boolean}
        settings_hidden: {type: boolean}
        cleanup_policy: {type: string}
        record_ms: {type: [integer, "null"], format: int64}
        overwritten_ms: {type: [integer, "null"], format: int64}
        deleted_key_ms: {type: [integer, "null"], format: int64}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        fix: {oneOf: [{$ref: "#/components/schemas/Fix"}, {type: "null"}]}
        evidence: {$ref: "#/components/schemas/Evidence"}
    TopicEffect:
      type: object
      properties:
        topic: {type: string}
        changes: {type: array, items: {$ref: "#/components/schemas/ValueChange"}}
        bytes: {type: integer, format: int64, description: "What retention would delete at once, from one copy."}
        records: {type: integer, format: int64}
        starts_compacting: {type: boolean}
        before: {$ref: "#/components/schemas/Lifetimes"}
        after: {$ref: "#/components/schemas/Lifetimes"}
    TopicList:
      type: object
      properties:
        topics: {type: array, items: {$ref: "#/components/schemas/TopicSummary"}}
        unreachable: {type: array, items: {type: integer, format: int32}}
    TopicSummary:
      description: "A topic's totals."
      type: object
      properties:
        name: {type: string}
        id: {type: string}
        internal: {type: boolean}
        partitions: {type: integer, format: int32}
        replication_factor: {type: integer}
        settings_hidden: {type: boolean, description: "The caller may not see `cleanup_policy` and `lifetimes`."}
        cleanup_policy: {type: string}
        lifetimes: {$ref: "#/components/schemas/Lifetimes"}
        records: {type: integer, format: int64, description: "The true count in one copy, tombstones included."}
        tombstones: {type: integer, format: int64}
        bytes: {type: integer, format: int64}
        disk_bytes: {type: integer, format: int64, description: "On all replicas."}
        dirty_ratio: {type: number}
        overdue_ms: {type: integer, format: int64}
        oldest_record_at: {type: [string, "null"], format: date-time}
        complete: {type: boolean, description: "False if the counts miss a partition of which no replica answered."}
    ValueChange:
      type: object
      properties:
        name: {type: string}
        from: {type: string}
        to: {type: string}
