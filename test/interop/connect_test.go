//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

const customersTopic = "shop.public.customers"

func TestDebeziumKeepsACompactedTopicEqualToItsTable(t *testing.T) {
	t.Parallel()
	node := harness.Subject().Start(t, promptRecovery...)
	db := startPostgres(t)
	db.psql(`create table customers (id int primary key, name text);
		insert into customers select n, 'snapshot ' || n from generate_series(1, 200) n`).Output()

	rest := harness.FreeAddr(t)
	worker := startConnectWorker(t, node.Endpoint, rest)
	harness.Within(t, 2*harness.Patience, func() error { return putConnector(t, rest, db) })
	awaitTopicEqualsTable(t, node.Endpoint, db)

	db.psql(`insert into customers select n, 'inserted ' || n from generate_series(201, 300) n;
		update customers set name = 'updated ' || id where id % 3 = 0;
		delete from customers where id % 5 = 0`).Output()
	awaitTopicEqualsTable(t, node.Endpoint, db)

	// A new worker knows the connector and its position only from Connect's compacted topics.
	worker.Stop()
	node.Restart()
	db.psql(`update customers set name = 'again ' || id where id % 2 = 0; delete from customers where id % 7 = 0`).Output()
	startConnectWorker(t, node.Endpoint, rest)
	awaitTopicEqualsTable(t, node.Endpoint, db)

	// Only the last changes can still share a segment with what they overwrote.
	harness.Eventually(t, func() error {
		for _, r := range node.ReadTopic(customersTopic) {
			if bytes.Contains(r.Value, []byte(`"snapshot 15"`)) || bytes.Contains(r.Value, []byte(`"snapshot 3"`)) {
				return fmt.Errorf("offset %d still holds a row that was changed or deleted", r.Offset)
			}
		}
		return nil
	})
	awaitTopicEqualsTable(t, node.Endpoint, db)
}

func startConnectWorker(t *testing.T, brokers *harness.Endpoint, rest string) *harness.Process {
	t.Helper()
	const jsonConverter = "org.apache.kafka.connect.json.JsonConverter"
	plugin := harness.Maven(t, "debezium", readFile(t, "debezium/pom.xml"))
	properties := filepath.Join(t.TempDir(), "worker.properties")
	harness.WriteProperties(t, properties, map[string]string{
		"bootstrap.servers": brokers.Bootstrap(),
		"group.id":          "connect",
		"listeners":         "http://" + rest,
		"plugin.path":       filepath.Dir(plugin),
		"plugin.discovery":  "service_load",

		"key.converter": jsonConverter, "key.converter.schemas.enable": "false",
		"value.converter": jsonConverter, "value.converter.schemas.enable": "false",

		"config.storage.topic": "connect-configs", "config.storage.replication.factor": "1",
		"offset.storage.topic": "connect-offsets", "offset.storage.replication.factor": "1",
		"status.storage.topic": "connect-status", "status.storage.replication.factor": "1",
		"config.storage.max.compaction.lag.ms": "1000",
		"offset.storage.max.compaction.lag.ms": "1000",
		"status.storage.max.compaction.lag.ms": "1000",

		"offset.flush.interval.ms":         "500",
		"scheduled.rebalance.max.delay.ms": "0",
	})
	return harness.Java(t, "org.apache.kafka.connect.cli.ConnectDistributed", properties).Start()
}

func putConnector(t *testing.T, rest string, db *postgres) error {
	config, err := json.Marshal(map[string]string{
		"connector.class":   "io.debezium.connector.postgresql.PostgresConnector",
		"plugin.name":       "pgoutput",
		"database.hostname": db.host,
		"database.port":     db.port,
		"database.user":     "postgres",
		"database.dbname":   "postgres",
		"topic.prefix":      "shop",

		"topic.creation.default.partitions":            "3",
		"topic.creation.default.replication.factor":    "1",
		"topic.creation.default.cleanup.policy":        "compact",
		"topic.creation.default.max.compaction.lag.ms": "1000",
	})
	harness.Check(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "http://"+rest+"/connectors/shop/config", bytes.NewReader(config))
	harness.Check(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return errors.Join(err, response.Body.Close())
}

func awaitTopicEqualsTable(t *testing.T, brokers *harness.Endpoint, db *postgres) {
	t.Helper()
	table := strings.Split(strings.TrimSpace(db.psql("select id, name from customers").Output()), "\n")
	slices.Sort(table)
	harness.Within(t, 2*harness.Patience, func() error {
		var replayed []string
		for _, value := range harness.Replay(brokers.ReadTopic(customersTopic)) {
			var change struct {
				After struct {
					ID   int
					Name string
				}
			}
			harness.Check(t, json.Unmarshal([]byte(value), &change))
			replayed = append(replayed, fmt.Sprintf("%d|%s", change.After.ID, change.After.Name))
		}
		slices.Sort(replayed)
		return difference(table, replayed)
	})
}
