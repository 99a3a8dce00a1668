package storage

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// partSize is that of every part but the last: some stores accept no other shape.
const partSize = 8 << 20

// upload streams a file to S3. The part in progress waits on disk rather than
// in memory, where one for each partition would not fit.
type upload struct {
	store    s3Store
	location string
	spool    localOutput
	spooled  int
	id       *string
	parts    []types.CompletedPart
}

func (s s3Store) begin(location, spool string) (Output, error) {
	f, err := os.CreateTemp(spool, "part-")
	if err != nil {
		return nil, err
	}
	return &upload{store: s, location: location, spool: localOutput{path: f.Name(), file: f}}, nil
}

func (u *upload) Write(p []byte) (written int, err error) {
	for written < len(p) {
		if u.spooled == partSize {
			if err := u.send(u.sendPart); err != nil {
				return written, err
			}
		}
		n, err := u.spool.Write(p[written:min(len(p), written+partSize-u.spooled)])
		written += n
		u.spooled += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (u *upload) Rest() error { return u.spool.Rest() }

// send hands over what is spooled, and empties the spool.
func (u *upload) send(to func(io.ReadSeeker) error) error {
	if err := u.spool.Rest(); err != nil {
		return err
	}
	body, err := os.Open(u.spool.path)
	if err != nil {
		return err
	}
	u.spooled = 0
	return errors.Join(classifyS3(u.location, to(body)), body.Close(), os.Truncate(u.spool.path, 0))
}

func (u *upload) sendPart(body io.ReadSeeker) error {
	ctx, client := u.store.ctx, u.store.client
	bucket, key := splitS3(u.location)
	if u.id == nil {
		created, err := client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: bucket, Key: key})
		if err != nil {
			return err
		}
		u.id = created.UploadId
	}
	number := aws.Int32(int32(len(u.parts) + 1))
	part, err := client.UploadPart(ctx, &s3.UploadPartInput{Bucket: bucket, Key: key, UploadId: u.id, PartNumber: number, Body: body})
	if err != nil {
		return err
	}
	u.parts = append(u.parts, types.CompletedPart{ETag: part.ETag, PartNumber: number})
	return nil
}

func (u *upload) Finish() error {
	defer u.spool.Discard()
	if u.id == nil {
		return u.send(func(body io.ReadSeeker) error { return u.store.put(u.location, body) })
	}
	if err := u.send(u.sendPart); err != nil {
		return err
	}
	bucket, key := splitS3(u.location)
	_, err := u.store.client.CompleteMultipartUpload(u.store.ctx, &s3.CompleteMultipartUploadInput{
		Bucket: bucket, Key: key, UploadId: u.id, MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts},
	})
	return classifyS3(u.location, err)
}

func (u *upload) Discard() {
	u.spool.Discard()
	if u.id == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.store.ctx), time.Second)
	defer cancel()
	bucket, key := splitS3(u.location)
	_, _ = u.store.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: bucket, Key: key, UploadId: u.id})
}
