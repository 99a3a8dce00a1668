package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

// The field case kafka-sink-commit-crash.
func TestKafkaSinkCommitCrash(t *testing.T) {
	t.Parallel()
	testbed.NeedProc(t)
	for name, commits := range map[string]bool{"before the commit": false, "after the commit": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			broker := p.writeKafka(1, obj{"transactional": true, "properties": obj{"transaction.timeout.ms": "3000"}})
			p.put("a.jsonl", `{"v":"a"}`, `{"v":"b"}`, `{"v":"c"}`)

			// The broker holds the first commit until the hub is dead, and then carries it out or not.
			asked, dead := make(chan struct{}), make(chan struct{})
			release := sync.OnceFunc(func() { close(dead) })
			defer release()
			var ends atomic.Int32
			broker.Intercept(kmsg.EndTxn, func(req kmsg.Request) kmsg.Response {
				if ends.Add(1) > 1 {
					return nil
				}
				close(asked)
				if <-dead; commits {
					return nil
				}
				return req.ResponseKind()
			})
			hub := p.start()
			hub.await("the commit", func() bool { return ends.Load() > 0 })
			<-asked
			hub.kill()
			release()
			testbed.Eventually(t, "the transaction to end", func() bool { return broker.PartitionInfo(sinkTopic, 0).LastStableOffset > 0 })
			all := []string{`null={"v":"a"}`, `null={"v":"b"}`, `null={"v":"c"}`}
			if commits {
				wantTopic(t, broker, sinkTopic, all...)
			} else {
				wantTopic(t, broker, sinkTopic)
			}

			p.runUntilIdle()
			wantTopic(t, broker, sinkTopic, all...)
		})
	}
}

// A trigger writes down, for each change, the record that it must become.
const audited = `
	CREATE TABLE t (id int PRIMARY KEY, version int);
	INSERT INTO t SELECT g, 0 FROM generate_series(1, 1000, 2) g;
	CREATE SCHEMA audit;
	CREATE TABLE audit.records (n serial, id int, version int);
	INSERT INTO audit.records (id, version) SELECT * FROM t;
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		IF TG_OP = 'DELETE' OR OLD.id <> NEW.id THEN INSERT INTO audit.records (id) VALUES (OLD.id); END IF;
		IF TG_OP <> 'DELETE' THEN INSERT INTO audit.records (id, version) VALUES (NEW.id, NEW.version); END IF;
		RETURN NULL;
	END $$;
	CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
	CREATE SEQUENCE versions;
	CREATE PROCEDURE churn() LANGUAGE plpgsql AS $$ DECLARE a int; b int; BEGIN
		WHILE NOT EXISTS (SELECT FROM audit.records WHERE n = 0) LOOP
			a = 1 + floor(random() * 1000); b = 1 + floor(random() * 1000);
			INSERT INTO t VALUES (a, nextval('versions')) ON CONFLICT (id) DO UPDATE SET version = excluded.version;
			DELETE FROM t WHERE id = b AND id <> a;
			UPDATE t SET id = b, version = nextval('versions') WHERE id = a AND a % 2 = 0;
			COMMIT;
			PERFORM pg_sleep(0.005);
		END LOOP;
	END $$;
	CREATE INDEX ON audit.records (n)`

func TestChangesReachKafkaOnceThroughKillsAndCuts(t *testing.T) {
	t.Parallel()
	testbed.NeedProc(t)
	seed, rounds := testbed.Seed(t), 2
	if testbed.Soaking() {
		rounds = 20
	}
	s := &storm{project: newProject(t), random: rand.New(rand.NewPCG(seed, 0))}
	s.db = s.readPostgres(audited)
	cutter, listen := kafkabed.NewCutter(seed)
	broker := s.writeKafka(3, obj{"keyField": "id", "transactional": true}, listen)
	s.spec["checkpointIntervalMs"] = 100
	// What changes during a load may come as a part of it, so that is over first.
	s.runUntilIdle()

	churn := testbed.Start(t, s.db.command("psql", "-Xq", "-c", "SELECT setseed("+fmt.Sprint(s.random.Float64())+")", "-c", "CALL churn()"), syscall.SIGKILL)
	cutter.Lose(0.03)
	s.hub = s.start()
	for range rounds {
		s.strikeAll(func() {})
		s.hub.awaitNext(step{"sink", "commit"})
		s.db.sql(`SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots`)
	}
	s.hub.awaitNext(step{"sink", "commit"})
	s.hub.kill()
	cuts := cutter.Lose(0)
	s.db.sql(`INSERT INTO audit.records (n) VALUES (0)`)
	testbed.Eventually(t, "the changes to end", churn.Exited)
	s.runUntilIdle()

	// Each key's history, in order: a version, or nothing for a tombstone.
	histories := map[string][]string{}
	records := broker.Committed(t, sinkTopic)
	for _, c := range records {
		var row struct{ Version json.Number }
		if c.Value != nil {
			must(t, json.Unmarshal(c.Value, &row))
		}
		histories[string(c.Key)] = append(histories[string(c.Key)], row.Version.String())
	}
	var got []string
	for key, versions := range histories {
		got = append(got, key+"|"+strings.Join(versions, ","))
	}
	want := s.db.sql(`SELECT id, string_agg(coalesce(version::text, ''), ',' ORDER BY n) FROM audit.records WHERE n > 0 GROUP BY id`)
	wantSame(t, "histories of keys", got, strings.Split(want, "\n"))
	t.Logf("%d records; %d answers of the broker were lost", len(records), cuts)
	if cuts == 0 || len(records) < 600 {
		t.Error("too little happened to prove anything")
	}
}
