// Package bucket keeps blobs in an S3 bucket, each under its digest. Credentials come from the
// environment, AWS's shared file, or the machine's role where that is asked for, and are never stored.
package bucket

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const algorithm = "sha256:"

// Bucket is one cluster's part of a bucket.
type Bucket struct {
	client       *minio.Client
	url          string
	name, prefix string
}

// Open takes a URL of the form https://HOST/BUCKET[/PREFIX][?region=R][&credentials=instance]. Each
// cluster has a folder of its own below that, so none collects another's blobs. It sends nothing.
func Open(text, cluster string) (*Bucket, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil || strings.Trim(u.Path, "/") == "" {
		// Unquoted, as it may hold a key.
		return nil, fmt.Errorf("this is not a bucket's URL; write it like https://s3.example.com/BUCKET/PREFIX, with the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	providers := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	if u.Query().Get("credentials") == "instance" {
		providers = []credentials.Provider{&credentials.IAM{}}
	}
	client, err := minio.New(u.Host, &minio.Options{Creds: credentials.NewChainCredentials(providers), Secure: u.Scheme == "https",
		Region: u.Query().Get("region"), MaxRetries: 3})
	name, prefix, _ := strings.Cut(strings.Trim(u.Path, "/"), "/")
	return &Bucket{client: client, url: text, name: name, prefix: path.Join(prefix, cluster) + "/"}, err
}

func (b *Bucket) key(digest string) string { return b.prefix + strings.TrimPrefix(digest, algorithm) }

func (b *Bucket) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case minio.ToErrorResponse(err).Code == minio.NoSuchKey:
		return fs.ErrNotExist
	}
	return fmt.Errorf("the bucket %s can't be used: %w; check that it exists, and that AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY may list, read, write and delete in it", b.url, err)
}

// Check writes and deletes an object.
func (b *Bucket) Check(ctx context.Context) error {
	_, err := b.client.PutObject(ctx, b.name, b.prefix+"check", strings.NewReader("ok"), 2, minio.PutObjectOptions{})
	if err == nil {
		err = b.client.RemoveObject(ctx, b.name, b.prefix+"check", minio.RemoveObjectOptions{})
	}
	return b.explain(err)
}

// Put stores a file that has this digest.
func (b *Bucket) Put(ctx context.Context, digest string, file *os.File) error {
	info, err := file.Stat()
	if err == nil {
		_, err = b.client.PutObject(ctx, b.name, b.key(digest), file, info.Size(), minio.PutObjectOptions{})
	}
	return b.explain(err)
}

// Get returns a blob's bytes, for the caller to check against the digest, or fs.ErrNotExist.
func (b *Bucket) Get(ctx context.Context, digest string) (io.ReadCloser, error) {
	content, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.key(digest), minio.GetObjectOptions{})
	return content, b.explain(err)
}

// Holds reads a blob, and reports whether it is there and matches its digest.
func (b *Bucket) Holds(ctx context.Context, digest string) (bool, error) {
	content, err := b.Get(ctx, digest)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer content.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, content)
	return fmt.Sprintf("%s%x", algorithm, hash.Sum(nil)) == digest, b.explain(err)
}

// Each visits every blob, with the time that it was stored.
func (b *Bucket) Each(ctx context.Context, visit func(digest string, stored time.Time) error) error {
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix, Recursive: true}) {
		if object.Err != nil {
			return b.explain(object.Err)
		}
		if err := visit(algorithm+strings.TrimPrefix(object.Key, b.prefix), object.LastModified); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes a blob.
func (b *Bucket) Remove(ctx context.Context, digest string) error {
	return b.explain(b.client.RemoveObject(ctx, b.name, b.key(digest), minio.RemoveObjectOptions{}))
}
