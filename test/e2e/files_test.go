package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/runnelhq/runnel/test/testbed"
)

func TestLocalFilesWithOldDatesAreRead(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	noon := time.Date(2025, 6, 1, 12, 0, 0, 0, time.UTC)
	putDated := func(name string, date time.Time) {
		p.put(name, `{"file":"`+name+`"}`)
		must(t, os.Chtimes(filepath.Join(p.input, name), date, date))
	}
	putDated("m.json", noon)
	wantCounts(t, p.runUntilIdle(), 1, nil)
	putDated("a.json", noon)
	putDated("b.json", noon.Add(-time.Hour))
	wantCounts(t, p.runUntilIdle(), 2, nil)
	wantRows(t, p.events(), `{"file":"m.json"}`, `{"file":"a.json"}`, `{"file":"b.json"}`)
}

func TestLateObjectsAreRead(t *testing.T) {
	t.Parallel()
	p, store := newProject(t), testbed.MinIO(t)
	p.readS3(store)
	// S3 dates a multipart object from the start of its upload.
	bucket, key := &store.Bucket, aws.String("in/b.json")
	upload, err := store.Client.CreateMultipartUpload(t.Context(), &s3.CreateMultipartUploadInput{Bucket: bucket, Key: key})
	must(t, err)
	part, err := store.Client.UploadPart(t.Context(), &s3.UploadPartInput{
		Bucket: bucket, Key: key, UploadId: upload.UploadId, PartNumber: aws.Int32(1), Body: bytes.NewReader(jsonLines(`{"file":"b"}`)),
	})
	must(t, err)
	store.Put(t, "in/m.json", jsonLines(`{"file":"m"}`))
	hub := p.start()
	p.awaitRows(hub, "ice.db.events", 1)

	store.Put(t, "in/a.json", jsonLines(`{"file":"a"}`))
	_, err = store.Client.CompleteMultipartUpload(t.Context(), &s3.CompleteMultipartUploadInput{
		Bucket: bucket, Key: key, UploadId: upload.UploadId,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: []types.CompletedPart{{ETag: part.ETag, PartNumber: aws.Int32(1)}}},
	})
	must(t, err)
	p.awaitRows(hub, "ice.db.events", 3)
	hub.stop()
	wantCounts(t, p.runUntilIdle(), 0, nil)
	wantRows(t, p.events(), `{"file":"m"}`, `{"file":"a"}`, `{"file":"b"}`)
}

// bigFileRows of a kilobyte each make a file that outlasts a checkpoint interval.
const bigFileRows = 100_000

// inEachStore runs a test on a local folder and on S3. put writes the one input file.
func inEachStore(t *testing.T, test func(t *testing.T, p *project, put func(records []string))) {
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		p := newProject(t)
		test(t, p, func(records []string) { p.put("big.jsonl", records...) })
	})
	t.Run("s3", func(t *testing.T) {
		t.Parallel()
		p, store := newProject(t), testbed.MinIO(t)
		p.readS3(store)
		test(t, p, func(records []string) { store.Put(t, "in/big.jsonl", jsonLines(records...)) })
	})
}

// killAfterFirstCommit leaves the flow with a checkpoint inside a big file.
func (p *project) killAfterFirstCommit() {
	p.t.Helper()
	p.spec["operations"] = []obj{operation("SELECT", "id")}
	p.spec["checkpointIntervalMs"] = 10
	testbed.Eventually(p.t, "a kill before the file's end", func() bool {
		// On a busy machine the hub can outrun the reader of its log.
		must(p.t, os.RemoveAll(p.dataDir))
		committed := false // A checkpoint before the first rows has an ack, but no commit.
		kill := newTrap(func(line string) bool {
			committed = committed || step{"sink", "commit"}.begins(line)
			return committed && step{"sink", "ack"}.begins(line)
		}, func(c *command) { c.signal(syscall.SIGKILL) })
		hub := p.startWatched(kill)
		hub.awaitTrap("its first commit", kill)
		hub.wantExit(-1)
		var flow struct{ TotalProcessedRows int }
		must(p.t, json.Unmarshal([]byte(p.output("flows", "show", flowName, "--json")), &flow))
		return flow.TotalProcessedRows < bigFileRows
	})
	p.spec["checkpointIntervalMs"] = 10_000
}

func TestRunResumesInsideAFile(t *testing.T) {
	t.Parallel()
	inEachStore(t, func(t *testing.T, p *project, put func([]string)) {
		put(padded(0, bigFileRows, 1000))
		p.killAfterFirstCommit()
		if s := p.runUntilIdle(); s.ProcessedRows == 0 || s.ProcessedRows == bigFileRows || s.RejectedRows != 0 {
			t.Errorf("status = %+v, want a part of the file's %d rows", s, bigFileRows)
		}
		wantSame(t, "ids", column(p.events(), "id"), sequence("%d", 0, bigFileRows))
	})
}

func TestOverwrittenFileIsNotResumedAtTheOldOffset(t *testing.T) {
	t.Parallel()
	inEachStore(t, func(t *testing.T, p *project, put func([]string)) {
		// The new file has the old one's size, so only its identity tells them apart.
		const oldID, newID = 1_000_000, 2_000_000
		put(padded(oldID, oldID+bigFileRows, 1000))
		p.killAfterFirstCommit()
		put(padded(newID, newID+bigFileRows, 1000))
		wantCounts(t, p.runUntilIdle(), bigFileRows, nil)

		got := column(p.events(), "id")
		old := len(got) - bigFileRows
		if old <= 0 || old >= bigFileRows {
			t.Fatalf("%d rows of the old file, want a part of its %d", old, bigFileRows)
		}
		wantSame(t, "ids", got, slices.Concat(sequence("%d", oldID, oldID+old), sequence("%d", newID, newID+bigFileRows)))
	})
}
