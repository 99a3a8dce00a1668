package server

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"
	"golang.org/x/sync/errgroup"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/core/service"
	"github.com/runnelhq/runnel/core/state"
	"github.com/runnelhq/runnel/sdk/client"
)

func (a api) flows(c *gin.Context) {
	flows, err := a.hub.Flows(c.Request.Context())
	if err != nil {
		c.JSON(refusal(err))
		return
	}
	out := make([]client.Flow, len(flows))
	var asking errgroup.Group
	asking.SetLimit(8)
	for i, f := range flows {
		asking.Go(func() error {
			out[i] = FlowOf(c.Request.Context(), a.hub, f)
			return nil
		})
	}
	_ = asking.Wait()
	c.JSON(http.StatusOK, out)
}

func (a api) flow(c *gin.Context) {
	f, err := a.hub.Flow(c.Request.Context(), c.Param("name"))
	if err != nil {
		c.JSON(refusal(err))
		return
	}
	c.JSON(http.StatusOK, FlowOf(c.Request.Context(), a.hub, f))
}

// FlowOf is a flow as the API shows it. It asks the source what that retains.
func FlowOf(ctx context.Context, hub *service.Service, f service.Flow) client.Flow {
	end := func(c state.Connector) string {
		if len(c.Resources) == 0 {
			return c.Plugin
		}
		return strings.Join(c.Resources, ", ")
	}
	out := client.Flow{
		JobStatus: JobStatus(f.Status), Source: end(f.Shape.Source), Sink: end(f.Shape.Sink),
		TotalProcessedRows: f.Total.Processed, TotalRejectedRows: f.Total.TotalRejected(), KeptRejects: f.KeptRejects,
	}
	if kept, err := hub.Retained(ctx, f); err != nil {
		out.RetainedError = err.Error()
	} else if kept.Holder != "" {
		out.RetainedBy, out.RetainedBytes = kept.Holder, &kept.Bytes
	}
	return out
}

// JobStatus is a run's status as the API shows it.
func JobStatus(s engine.Status) client.JobStatus {
	known := func(n int64) *int64 {
		if n < 0 {
			return nil
		}
		return &n
	}
	out := client.JobStatus{
		JobID: s.JobID, Name: s.Name, Type: "STREAMING", Status: s.Status, Phase: s.Phase, StartTime: s.StartTime, EndTime: s.EndTime,
		ProcessedRows: s.Counts.Processed, RejectedRows: s.Counts.TotalRejected(), RejectsByReason: s.Counts.Rejected,
		FilteredRows: s.Counts.Filtered, SkippedRows: s.Counts.Skipped, DataLossEvents: s.Counts.DataLossEvents,
		SourceLag: known(s.Lag.Records), SourceLagBytes: known(s.Lag.Bytes), SourceLagMs: known(s.LagMs(time.Now())),
		LastCompletedCheckpointID: s.Checkpoint, CheckpointDurationMs: s.CheckpointTook.Milliseconds(),
		RetryCount: s.Retries, ErrorMessage: s.Error, ErrorSinkError: s.ErrorSinkError,
	}
	for _, d := range s.Datasets {
		if d.State != 0 {
			out.Datasets = append(out.Datasets, client.DatasetStatus{
				Name: d.Dataset.String(), State: d.State.String(), Diverged: d.Differs(), RejectedChanges: d.Rejected, Message: d.Explain(),
			})
		}
	}
	if out.RejectsByReason == nil {
		out.RejectsByReason = map[string]int64{}
	}
	return out
}
