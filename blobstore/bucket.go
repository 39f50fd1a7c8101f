package blobstore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Bucket is one cluster's folder in an S3 bucket, in which each object is named by its digest. Credentials come from the
// environment or AWS's shared file, or from the machine's role if the URL asks for that. Holdco never stores them.
type Bucket struct {
	client       *minio.Client
	url          string
	name, prefix string
}

// OpenBucket takes a URL of the form https://HOST/BUCKET[/PREFIX][?region=R][&credentials=instance]. Each cluster has its own
// folder under the prefix, so that it never deletes another cluster's blobs as garbage. OpenBucket sends no request.
func OpenBucket(text, cluster string) (*Bucket, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil || strings.Trim(u.Path, "/") == "" {
		// The error does not quote the URL, which may hold a key.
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

// Check tests the bucket by writing and deleting an object.
func (b *Bucket) Check(ctx context.Context) error {
	_, err := b.client.PutObject(ctx, b.name, b.prefix+"check", strings.NewReader("ok"), 2, minio.PutObjectOptions{})
	if err == nil {
		err = b.client.RemoveObject(ctx, b.name, b.prefix+"check", minio.RemoveObjectOptions{})
	}
	return b.explain(err)
}

// Upload copies a blob from a folder to the bucket.
func (b *Bucket) Upload(ctx context.Context, from *Dir, digest string) error {
	file, err := from.Open(digest)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		_, err = b.client.PutObject(ctx, b.name, b.key(digest), file, info.Size(), minio.PutObjectOptions{})
	}
	if err != nil {
		return status.Error(codes.Unavailable, b.explain(err).Error())
	}
	return nil
}

// get returns a reader of a blob's bytes, or fs.ErrNotExist. The caller must check the bytes against the digest.
func (b *Bucket) get(ctx context.Context, digest string) (io.ReadCloser, error) {
	content, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.key(digest), minio.GetObjectOptions{})
	return content, b.explain(err)
}

// holds reads a blob, and reports whether it is there and matches its digest.
func (b *Bucket) holds(ctx context.Context, digest string) (bool, error) {
	content, err := b.get(ctx, digest)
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

// prune deletes each blob for which keep returns false, and calls removed after each deletion.
func (b *Bucket) prune(ctx context.Context, keep func(digest string, stored time.Time) bool, removed func()) error {
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix, Recursive: true}) {
		if object.Err != nil {
			return b.explain(object.Err)
		}
		if keep(algorithm+strings.TrimPrefix(object.Key, b.prefix), object.LastModified) {
			continue
		}
		if err := b.client.RemoveObject(ctx, b.name, object.Key, minio.RemoveObjectOptions{}); err != nil {
			return b.explain(err)
		}
		removed()
	}
	return nil
}
