package testbed

import (
	"bytes"
	"context"
	"net/http"
	"os/exec"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// S3 is an object store with one bucket, which starts empty.
type S3 struct {
	Endpoint  string // such as http://127.0.0.1:40000
	AccessKey string
	SecretKey string
	Region    string
	Bucket    string
	// Client serves what the methods below do not.
	Client *s3.Client
}

func newS3(t testing.TB, port string) *S3 {
	s := &S3{
		Endpoint:  "http://127.0.0.1:" + port,
		AccessKey: "testbed",
		SecretKey: "testbed-secret-4f9c1e",
		Region:    "us-east-1",
		Bucket:    "bucket",
	}
	transport := &http.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	s.Client = s3.New(s3.Options{
		BaseEndpoint: &s.Endpoint,
		Region:       s.Region,
		UsePathStyle: true,
		HTTPClient:   &http.Client{Transport: transport},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return s.credentials(), nil
		}),
	})
	return s
}

func (s *S3) credentials() aws.Credentials {
	return aws.Credentials{AccessKeyID: s.AccessKey, SecretAccessKey: s.SecretKey}
}

// MinIO starts a MinIO server.
func MinIO(t testing.TB) *S3 {
	t.Helper()
	minio := Tool(t, "minio")
	port := FreePorts(t, 1)[0]
	s := newS3(t, port)
	cmd := exec.Command(minio, "server", t.TempDir(), "--address", "127.0.0.1:"+port, "--certs-dir", t.TempDir(), "--quiet")
	cmd.Env = Env(
		"MINIO_ROOT_USER="+s.AccessKey, "MINIO_ROOT_PASSWORD="+s.SecretKey,
		"MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off",
	)
	serve(t, cmd, syscall.SIGKILL, func() bool {
		_, err := s.Client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &s.Bucket},
			func(o *s3.Options) { o.RetryMaxAttempts = 1 })
		return err == nil
	})
	return s
}

// URL returns the s3:// address of a key or prefix in the bucket.
func (s *S3) URL(key string) string { return "s3://" + s.Bucket + "/" + key }

// Config returns the s3.* settings of a file source or a catalog in a flow.
func (s *S3) Config() map[string]any {
	return map[string]any{
		"s3.endpoint":  s.Endpoint,
		"s3.accessKey": s.AccessKey,
		"s3.secretKey": s.SecretKey,
		"s3.region":    s.Region,
		"s3.pathStyle": true,
	}
}

// PyIceberg returns the same settings under Iceberg's own names.
func (s *S3) PyIceberg() map[string]string {
	return map[string]string{
		"s3.endpoint":          s.Endpoint,
		"s3.access-key-id":     s.AccessKey,
		"s3.secret-access-key": s.SecretKey,
		"s3.region":            s.Region,
	}
}

// Put makes or overwrites an object.
func (s *S3) Put(t testing.TB, key string, body []byte) {
	t.Helper()
	in := &s3.PutObjectInput{Bucket: &s.Bucket, Key: &key, Body: bytes.NewReader(body)}
	if _, err := s.Client.PutObject(t.Context(), in); err != nil {
		t.Fatalf("put %s: %v", key, err)
	}
}

// Delete removes an object.
func (s *S3) Delete(t testing.TB, key string) {
	t.Helper()
	if _, err := s.Client.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &s.Bucket, Key: &key}); err != nil {
		t.Fatalf("delete %s: %v", key, err)
	}
}
