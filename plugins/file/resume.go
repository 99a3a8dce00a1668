package file

import (
	"context"
	"errors"
	"io"
)

// resume opens a file where p says, if what was read of it is still its start,
// and otherwise at its beginning. It updates p to the version that it opened.
func (s *source) resume(ctx context.Context, p *position) (io.ReadCloser, version, error) {
	name := string(p.Name)
	if p.Offset > 0 && p.Tag != "" {
		body, v, err := s.store.open(ctx, name, p.Offset)
		if err == nil && v.tag == p.Tag {
			return body, v, nil
		} else if err == nil {
			_ = body.Close()
		} else if !errors.Is(err, errChanged) {
			return nil, v, err
		}
	}
	for {
		body, v, err := s.store.open(ctx, name, 0)
		if err != nil {
			return nil, v, err
		}
		if p.Torn != nil && v.size != p.Offset {
			p.mark, p.Torn = *p.Torn, nil
		}
		var found mark
		if v.size >= p.Offset {
			_, err = io.CopyN(&found, contextReader{ctx, body}, p.Offset)
		}
		if err == nil && found == p.mark {
			p.Tag, p.Size = v.tag, v.size
			return body, v, nil
		}
		_ = body.Close()
		if err != nil {
			return nil, v, err
		}
		s.env.Log.Warn("the file was overwritten, so it is read from its start", "file", printable(name))
		p.mark, p.Torn = mark{}, nil
	}
}

// contextReader lets a long check of a local file be stopped.
type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}

// waitsFor reports whether an unfinished last line is left to its writer for now.
func (s *source) waitsFor(v version) bool { return !s.env.Bounded && v.mayGrow(s.now()) }

// end returns the position at a file's end, as if it had been read.
func (s *source) end(ctx context.Context, name string, lines *lineBuffer) (position, error) {
	body, v, err := s.store.open(ctx, name, 0)
	if err != nil {
		return position{}, err
	}
	defer body.Close()
	lines.begin(contextReader{ctx, body}, mark{}, v.size)
	var last mark // the start of the last line
	whole := true
	for lines.unread > 0 {
		lines.recycle(readBytes)
		if err := lines.fill(); err != nil {
			return position{}, err
		}
		for _, ok := lines.next(); ok; _, ok = lines.next() {
			whole = true
		}
		if whole {
			last = lines.mark()
		}
		if lines.unread == 0 {
			whole = whole && isWhole(lines.rest())
		} else if len(lines.rest()) == cap(lines.buf) {
			whole = false // too long to judge
			lines.takeRest()
		}
	}
	lines.takeRest()
	p := position{Tag: v.tag, Size: v.size, mark: lines.mark()}
	if !whole {
		p.Torn = &last
	}
	return p, nil
}
