package server

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"holdco/api"
	"holdco/blobstore"
	"holdco/fsm"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/wire"
	"holdco/record"
)

// Restore sets up an empty data folder for the first server of a new cluster, with the content of a backup. The cluster gets new
// keys, so that no node of the old cluster can join it or decrypt its secrets.
//
// askKey is called if the backup has secrets. It returns their key, or nil to go on without them. renew replaces the credentials
// in the extension's rows.
func Restore(ctx context.Context, folder *node.Folder, address string, backup io.Reader, askKey func() ([]byte, error), renew func(*fsm.Tx)) (err error) {
	if _, missing := os.Stat(folder.Path("raft")); folder.Member() || missing == nil {
		return fmt.Errorf("%s holds a cluster already; restore into an empty --data-dir", folder.Dir)
	}
	archive := tar.NewReader(backup)
	m, state, err := readState(archive)
	if err != nil {
		return err
	}
	identity, err := pki.NewCluster(folder.Settings.Name)
	if err != nil {
		return err
	}
	var key []byte
	if len(fsm.List[*wire.Secret](state.View(), "")) > 0 {
		if key, err = askKey(); err != nil {
			return err
		}
	}
	if check, err := keyCheck(key); key != nil && (err != nil || !bytes.Equal(check, m.KeyCheck)) {
		return fmt.Errorf("this is not the key of the backup's cluster, %s; `holdco backup key` prints it on any of that cluster's servers", m.Cluster)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(folder.Path("blobs")), os.RemoveAll(folder.Path("raft")))
		}
	}()
	if err := restoreBlobs(ctx, folder, identity, archive, state.View()); err != nil {
		return err
	}
	err = writeSoleServerSnapshot(folder, address, state, func(tx *fsm.Tx) error {
		for _, host := range fsm.List[*api.Host](tx.View, "") {
			if err := deleteHost(tx, host.GetName()); err != nil {
				return err
			}
		}
		for _, row := range tx.All() {
			switch row.Value.(type) {
			case *wire.Member, *wire.Ban, *wire.Token:
				tx.Delete(row.Key, row.Value)
			}
		}
		renew(tx)
		if err := reseal(tx, key, identity.SealKey); err != nil {
			return err
		}
		return AddEvent(tx, nil, record.Freeform("backup_restored", map[string]any{"cluster": m.Cluster, "saved_at": m.Time.Format(time.RFC3339)}))
	})
	if err != nil {
		return err
	}
	folder.Identity, folder.Servers = identity, []string{address}
	return folder.Save()
}

// reseal encrypts every secret again under newKey. If oldKey is nil, it deletes the secrets.
func reseal(tx *fsm.Tx, oldKey, newKey []byte) error {
	for _, stored := range fsm.List[*wire.Secret](tx.View, "") {
		name := stored.GetInfo().GetName()
		if oldKey == nil {
			tx.Delete(name, stored)
			continue
		}
		value, err := unseal(oldKey, stored)
		if err != nil {
			return fmt.Errorf("the backup's secret %s can't be decrypted; use another backup, or pass --without-secrets", name)
		}
		resealed, err := seal(newKey, stored.GetInfo(), value)
		if err != nil {
			return err
		}
		tx.Put(name, "", resealed)
	}
	return nil
}

func damaged(err error) error {
	return fmt.Errorf("the backup is damaged or cut short (%w); use another copy of it", err)
}

func readState(archive *tar.Reader) (m manifest, state *fsm.FSM, err error) {
	header, err := archive.Next()
	if err != nil || header.Name != manifestName || json.NewDecoder(io.LimitReader(archive, 1<<20)).Decode(&m) != nil {
		return m, nil, errors.New("this is not a backup; give a file that `holdco backup save` wrote")
	}
	if m.Format != backupFormat {
		return m, nil, fmt.Errorf("the backup has format %d and this version of holdco reads format %d; upgrade holdco", m.Format, backupFormat)
	}
	var data []byte
	if _, err = archive.Next(); err == nil {
		data, err = io.ReadAll(archive)
	}
	if sum := sha256.Sum256(data); err == nil && !bytes.Equal(sum[:], m.State) {
		err = errors.New("its state does not match its manifest")
	}
	if err != nil {
		return m, nil, damaged(err)
	}
	state = fsm.New()
	return m, state, state.Restore(io.NopCloser(bytes.NewReader(data)))
}

func restoreBlobs(ctx context.Context, folder *node.Folder, identity *pki.Identity, archive *tar.Reader, state *fsm.View) error {
	blobs, err := blobstore.OpenDir(folder.Path("blobs"))
	for err == nil {
		var header *tar.Header
		if header, err = archive.Next(); err == nil {
			_, err = blobs.Put(archive, strings.TrimPrefix(header.Name, blobPrefix))
			err = cmp.Or(err, ctx.Err())
		}
	}
	if _, local := errors.AsType[*os.PathError](err); local || ctx.Err() != nil {
		return err
	} else if !errors.Is(err, io.EOF) {
		return damaged(err)
	}
	needed, err := references(state, func(rows *wire.Shelf) (*fsm.View, error) {
		path, _ := blobs.Path(rows.GetBlob().GetDigest()) // An invalid digest makes the read fail.
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		return fsm.Unpack(data)
	})
	for digest := range needed {
		if _, here := blobs.Stored(digest); !here {
			err = fmt.Errorf("it lacks the blob %s", digest)
		}
	}
	if err != nil {
		return damaged(err)
	}
	if folder.Bucket == "" {
		return nil
	}
	remote, err := blobstore.OpenBucket(folder.Bucket, identity.ClusterID())
	for digest := range needed {
		if err == nil {
			err = remote.Upload(ctx, blobs, digest)
		}
	}
	return err
}
