package harness

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"holdco/internal/diskroom"
)

// A harness shares its disk with the model's commands, which may fill it. So the harness reserves some space in filler files, which it
// can delete later. There are several files, since a disk can also run out of inodes.
const (
	reserveFolder   = ".holdco-spare"
	reserveFiles    = 16
	reserveFileSize = 64 << 10
)

// hasRoom reports whether the disk has enough free space and inodes to hold all the filler files the given number of times.
func (w Worker) hasRoom(times uint64) bool {
	var disk syscall.Statfs_t
	if syscall.Statfs(w.Home, &disk) != nil || disk.Blocks == 0 {
		return true
	}
	return disk.Bavail*uint64(disk.Bsize) >= times*reserveFiles*reserveFileSize && (disk.Files == 0 || disk.Ffree >= times*reserveFiles)
}

// adjustReserve creates the filler files that reserve disk space while the disk has plenty of room, and deletes them when it is full.
func (w Worker) adjustReserve() {
	folder := filepath.Join(w.Scratch, reserveFolder)
	if !w.hasRoom(1) {
		w.ReleaseReserve()
	} else if w.hasRoom(4) && os.Mkdir(folder, 0o700) == nil {
		filling := make([]byte, reserveFileSize)
		for i := range reserveFiles {
			_ = os.WriteFile(filepath.Join(folder, strconv.Itoa(i)), filling, 0o600) // A smaller reserve still helps.
		}
	}
}

// ReleaseReserve frees the reserved disk space, if there is any.
func (w Worker) ReleaseReserve() { _ = os.RemoveAll(filepath.Join(w.Scratch, reserveFolder)) }

// WriteFile replaces a file in the worker's home. Content that is not a string is written as JSON.
func (w Worker) WriteFile(name string, content any) (err error) {
	text, isText := content.(string)
	data := []byte(text)
	if !isText {
		if data, err = json.Marshal(content); err != nil {
			return err
		}
	}
	path := filepath.Join(w.Home, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err = os.WriteFile(path+".new", data, 0o600); err == nil {
		return os.Rename(path+".new", path)
	}
	_ = os.Remove(path + ".new") // The file may not have been created.
	if diskroom.Full(err) {
		return overwrite(path, data)
	}
	return err
}

// overwrite replaces a file's content in place, which needs free space only for the bytes that the file grows by. It writes those
// bytes first, so the file is unchanged if they don't fit.
func overwrite(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	shared := min(info.Size(), int64(len(data)))
	if _, err := file.WriteAt(data[shared:], shared); err != nil {
		return errors.Join(err, file.Truncate(info.Size()))
	}
	if _, err := file.WriteAt(data[:shared], 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(data)))
}
