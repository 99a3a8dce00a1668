package server

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/runnelhq/runnel/core/verify"
	"github.com/runnelhq/runnel/sdk/client"
)

// readBody decodes a request's JSON, if it has any, or else refuses the request.
func readBody(c *gin.Context, into any) bool {
	dec := json.NewDecoder(c.Request.Body)
	dec.DisallowUnknownFields()
	if err := dec.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		badRequest(c, err)
		return false
	}
	return true
}

// answer ends a request with err or, if that is nil, by ok.
func answer(c *gin.Context, err error, ok gin.HandlerFunc) {
	if err != nil {
		c.JSON(refusal(err))
		return
	}
	ok(c)
}

func (a api) stop(c *gin.Context) {
	answer(c, a.hub.Stop(c.Request.Context(), c.Param("name")), a.flow)
}

func (a api) resnapshot(c *gin.Context) {
	var req client.ResnapshotRequest
	if readBody(c, &req) {
		answer(c, a.hub.Resnapshot(c.Request.Context(), c.Param("name"), req.Tables), a.flow)
	}
}

func (a api) deleteFlow(c *gin.Context) {
	err := a.hub.Delete(c.Request.Context(), c.Param("name"), c.Query("force") == "true")
	answer(c, err, func(c *gin.Context) { c.JSON(http.StatusOK, gin.H{}) })
}

func (a api) verify(c *gin.Context) {
	req := client.VerifyRequest{Limit: client.DefaultVerifyLimit}
	if !readBody(c, &req) {
		return
	}
	tables, err := a.hub.Verify(c.Request.Context(), c.Param("name"), req.Tables, max(req.Limit, 0))
	if err != nil {
		c.JSON(refusal(err))
		return
	}
	out := client.Verification{Equal: !slices.ContainsFunc(tables, func(t *verify.Table) bool { return !t.Equal() })}
	for _, t := range tables {
		table := client.VerifiedTable{
			Table: t.Dataset.String(), Equal: t.Equal(), Skipped: t.Skipped, SourceRows: t.SourceRows, TargetRows: t.TargetRows,
			InFlight: t.InFlight, Differing: t.Differing, Keys: []client.DifferingKey{}, UnfitRows: t.Unfit, UnfitError: t.UnfitError,
		}
		for _, d := range t.Keys {
			table.Keys = append(table.Keys, client.DifferingKey{Key: json.RawMessage(d.Key), Kind: d.Kind, Columns: d.Columns})
		}
		out.Tables = append(out.Tables, table)
	}
	c.JSON(http.StatusOK, out)
}
