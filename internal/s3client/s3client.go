// Package s3client makes S3 clients, and tells the errors that need a person
// from outages.
package s3client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
)

const defaultRegion = "us-east-1"

// Config says where a store is and how to sign in. It is comparable, so it can
// key a cache of clients.
type Config struct {
	// Endpoint is a URL. Empty means Amazon's.
	Endpoint string
	Region   string
	// Without keys, the default AWS chain supplies credentials.
	AccessKey    string
	SecretKey    string
	SessionToken string
	PathStyle    bool
}

// Validate reports what is wrong with c, without I/O.
func (c Config) Validate() error {
	if (c.AccessKey == "") != (c.SecretKey == "") {
		return errors.New("give both s3.accessKey and s3.secretKey, or neither")
	}
	if c.Endpoint == "" {
		return nil
	}
	if u, err := url.Parse(c.Endpoint); err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("s3.endpoint must be a URL such as http://127.0.0.1:9000, without a user or password")
	}
	return nil
}

// New returns a client. With explicit keys it reads no AWS file or variable and
// never asks the machine for its role.
func New(ctx context.Context, c Config) (*s3.Client, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	var base aws.Config
	if c.AccessKey != "" {
		base.Credentials = credentials.NewStaticCredentialsProvider(c.AccessKey, c.SecretKey, c.SessionToken)
	} else {
		var err error
		if base, err = config.LoadDefaultConfig(ctx, config.WithRegion(c.Region)); err != nil {
			return nil, fmt.Errorf("load AWS settings: %w", err)
		}
	}
	base.Region = cmp.Or(c.Region, base.Region, defaultRegion)
	return s3.NewFromConfig(base, func(o *s3.Options) {
		o.UsePathStyle = c.PathStyle
		if c.Endpoint != "" {
			o.BaseEndpoint = aws.String(c.Endpoint)
		}
		// Many stores other than Amazon's refuse the optional checksums.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	}), nil
}

// NeedsPerson reports whether retrying cannot cure err: access is denied, a key
// is wrong, or the bucket is missing or in another region.
func NeedsPerson(err error) bool {
	switch code(err) {
	case "NoSuchBucket", "InvalidBucketName", "PermanentRedirect", "AuthorizationHeaderMalformed",
		"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "AccessDenied":
		return true
	case "ExpiredToken", "RequestTimeTooSkewed":
		// A restart gets new credentials, and clocks are set without a person.
		return false
	}
	s := status(err)
	return s == http.StatusUnauthorized || s == http.StatusForbidden || s == http.StatusMovedPermanently
}

// LacksRight reports whether the store knew the keys, and denied them this request.
func LacksRight(err error) bool { return code(err) == "AccessDenied" }

// IsNotFound reports whether err says that an object does not exist. A HEAD
// request's reply has no body, so there it may also mean a missing bucket.
func IsNotFound(err error) bool {
	c := code(err)
	return c == "NoSuchKey" || c == "NotFound"
}

func code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

func status(err error) int {
	var reply interface{ HTTPStatusCode() int }
	if errors.As(err, &reply) {
		return reply.HTTPStatusCode()
	}
	return 0
}
