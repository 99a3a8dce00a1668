package server

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"unicode/utf8"

	"github.com/gin-gonic/gin"
	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/runnelhq/runnel/core/engine"
	"github.com/runnelhq/runnel/sdk/client"
)

func (a api) rejects(c *gin.Context) {
	var opts struct {
		Raw          bool  `form:"raw"`
		PayloadBytes int64 `form:"payloadBytes"`
	}
	if err := c.ShouldBindQuery(&opts); err != nil {
		badRequest(c, err)
		return
	}
	name := c.Param("name")
	log, err := a.hub.Rejects(c.Request.Context(), name)
	if err != nil {
		c.JSON(refusal(err))
		return
	}
	c.Header("Content-Type", "application/x-ndjson")
	c.Header(client.RejectsEndHeader, strconv.FormatUint(log.End(), 10))
	c.Header("Trailer", client.ErrorTrailer)
	c.Writer.WriteHeaderNow()
	out := bufio.NewWriterSize(c.Writer, 64<<10)
	var held bytes.Buffer
	err = log.Each(func(e engine.Entry) error {
		if opts.PayloadBytes > 0 {
			e.Payload = io.LimitReader(e.Payload, opts.PayloadBytes)
		}
		if !opts.Raw {
			return writeReject(out, name, e, &held)
		}
		_, err := io.Copy(out, e.Payload)
		return errors.Join(err, out.WriteByte('\n'))
	})
	if err := errors.Join(err, out.Flush()); err != nil {
		c.Header(client.ErrorTrailer, err.Error())
	}
}

// inMemory is how much of a payload is held at a time.
const inMemory = 1 << 20

// writeReject writes a client.Reject. The payload is read twice, first to see whether
// it is text, so a large one waits in a file meanwhile.
func writeReject(out *bufio.Writer, flow string, e engine.Entry, held *bytes.Buffer) error {
	held.Reset()
	if _, err := held.ReadFrom(io.LimitReader(e.Payload, inMemory)); err != nil {
		return err
	}
	var payload io.Reader = bytes.NewReader(held.Bytes())
	isText := utf8.Valid(held.Bytes())
	if held.Len() == inMemory {
		spill, err := os.CreateTemp("", "runnel-reject-")
		if err != nil {
			return err
		}
		defer func() { _ = spill.Close() }()
		_ = os.Remove(spill.Name())
		size, err := io.Copy(spill, io.MultiReader(payload, e.Payload))
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, transform.NewReader(io.NewSectionReader(spill, 0, size), encoding.UTF8Validator))
		payload, isText = io.NewSectionReader(spill, 0, size), err == nil
	}

	head, err := json.Marshal(client.Reject{Flow: flow, Reason: e.Reason, Error: e.Error, Source: e.Source, Time: e.Time})
	if err != nil {
		return err
	}
	_, _ = out.Write(head[:len(head)-1]) // bufio keeps the error for the last write
	if isText {
		_, _ = out.WriteString(`,"payload":"`)
		_, err = io.Copy(jsonText{out}, payload)
	} else {
		_, _ = out.WriteString(`,"payloadBase64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, out)
		_, err = io.Copy(encoder, payload)
		err = errors.Join(err, encoder.Close())
	}
	if err != nil {
		return err
	}
	_, err = out.WriteString("\"}\n")
	return err
}

// jsonText writes UTF-8 as the inside of a JSON string.
type jsonText struct{ out *bufio.Writer }

func (t jsonText) Write(p []byte) (n int, err error) {
	for _, b := range p {
		switch {
		case b == '"' || b == '\\':
			_, err = t.out.Write([]byte{'\\', b})
		case b < ' ':
			_, err = fmt.Fprintf(t.out, `\u%04x`, b)
		default:
			err = t.out.WriteByte(b)
		}
	}
	return len(p), err
}

func (a api) clearRejects(c *gin.Context) {
	through, err := strconv.ParseUint(c.Query("through"), 10, 64)
	if err != nil {
		badRequest(c, errors.New("through: must be the "+client.RejectsEndHeader+" header of a listing"))
		return
	}
	log, err := a.hub.Rejects(c.Request.Context(), c.Param("name"))
	var cleared int64
	if err == nil {
		cleared, err = log.Drop(through)
	}
	if err != nil {
		c.JSON(refusal(err))
		return
	}
	c.JSON(http.StatusOK, gin.H{"cleared": cleared})
}
