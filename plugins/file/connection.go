package file

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/runnelhq/runnel/internal/s3client"
	"github.com/runnelhq/runnel/sdk"
)

// S3Config says how to reach a store, and how to sign in.
type S3Config struct {
	S3Endpoint     string `json:"s3.endpoint,omitempty" jsonschema_extras:"x-alias=endpoint,x-address=true" jsonschema_description:"The URL of a store other than Amazon's."`
	S3AccessKey    string `json:"s3.accessKey,omitempty" jsonschema_extras:"x-alias=accessKey,x-secret=true" jsonschema_description:"Without keys, the default AWS credentials are used."`
	S3SecretKey    string `json:"s3.secretKey,omitempty" jsonschema_extras:"x-alias=secretKey,x-secret=true" jsonschema_description:"The access key's secret."`
	S3SessionToken string `json:"s3.sessionToken,omitempty" jsonschema_extras:"x-alias=sessionToken,x-secret=true" jsonschema_description:"The token of temporary keys."`
	S3Region       string `json:"s3.region,omitempty" jsonschema_extras:"x-alias=region,x-address=true" jsonschema_description:"The bucket's region."`
	S3PathStyle    bool   `json:"s3.pathStyle,omitempty" jsonschema_extras:"x-alias=pathStyle,x-address=true" jsonschema_description:"Put the bucket in the URL's path, as MinIO needs."`
}

func (c S3Config) access() (s3client.Config, error) {
	access := s3client.Config{
		Endpoint: c.S3Endpoint, Region: c.S3Region, PathStyle: c.S3PathStyle,
		AccessKey: c.S3AccessKey, SecretKey: c.S3SecretKey, SessionToken: c.S3SessionToken,
	}
	if err := (s3client.Config{Endpoint: access.Endpoint}).Validate(); err != nil {
		return access, sdk.FieldErrorf("s3.endpoint", "%w", err)
	}
	if err := access.Validate(); err != nil {
		return access, sdk.FieldErrorf("s3.accessKey", "%w", err)
	}
	return access, nil
}

// connection is a store without a bucket.
type connection struct{ store *s3Store }

func newConnection(_ *sdk.Env, c S3Config) (*connection, error) {
	access, err := c.access()
	return &connection{&s3Store{access: access}}, err
}

// Check accepts keys that may not list buckets: the store says so only of keys that it knows.
func (c *connection) Check(ctx context.Context) error {
	client, err := c.store.connect(ctx)
	if err != nil {
		return err
	}
	if _, err = client.ListBuckets(ctx, &s3.ListBucketsInput{MaxBuckets: aws.Int32(1)}); err == nil || s3client.LacksRight(err) {
		return nil
	}
	return signInError(err)
}

// Discover lists the buckets.
func (c *connection) Discover(ctx context.Context) ([]sdk.Dataset, error) {
	client, err := c.store.connect(ctx)
	if err != nil {
		return nil, err
	}
	var buckets []sdk.Dataset
	for pages := s3.NewListBucketsPaginator(client, &s3.ListBucketsInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if s3client.LacksRight(err) {
			return nil, sdk.Fatalf("these keys may not list buckets: grant them s3:ListAllMyBuckets, or name the bucket yourself")
		} else if err != nil {
			return nil, signInError(err)
		}
		for _, bucket := range page.Buckets {
			buckets = append(buckets, sdk.Dataset{Name: aws.ToString(bucket.Name)})
		}
	}
	return buckets, nil
}

func signInError(err error) error {
	if s3client.NeedsPerson(err) {
		return sdk.Fatalf("sign in to the store: %w: check the keys, the endpoint and the region", err)
	}
	return fmt.Errorf("reach the store: %w", err)
}
