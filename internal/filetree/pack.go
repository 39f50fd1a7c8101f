// Package filetree copies a file or a folder as a tar stream, for `holdco sandbox cp`. One end runs on a user's machine, and the
// other inside a sandbox. The receiver trusts nothing in the stream: the sender can't choose where the copy goes, and neither end
// follows links.
//
// The first entry is named ".", the rest follow depth first, and a global header marks the end. Tar's own end marker is not
// enough, since a reader can't tell it from a stream that was cut between two files.
package filetree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// Pack writes the file or folder at source to w. It leaves out pipes, sockets and devices, and calls skip for each.
func Pack(w io.Writer, source string, skip func(name, why string)) error {
	info, err := os.Lstat(source)
	switch {
	case err != nil:
		return err
	case info.Mode()&fs.ModeSymlink != 0:
		return fmt.Errorf("%q is a link, and links are not followed; name what it points to", source)
	case !info.IsDir() && !info.Mode().IsRegular():
		return fmt.Errorf("%q is neither a file nor a folder", source)
	}
	p := packer{tar.NewWriter(w), skip}
	if err := p.add(source, ".", info); err != nil {
		return err
	}
	if err := p.out.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "complete"}}); err != nil {
		return err
	}
	return p.out.Close()
}

type packer struct {
	out  *tar.Writer
	skip func(name, why string)
}

func (p packer) add(source, name string, info fs.FileInfo) (err error) {
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
	switch info.Mode().Type() {
	case 0:
		return p.addFile(source, header)
	case fs.ModeDir:
		return p.addFolder(source, header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(source); err != nil {
			return err
		}
		return p.out.WriteHeader(header)
	}
	p.skip(name, "it is a pipe, a socket or a device")
	return nil
}

func (p packer) addFile(source string, header *tar.Header) error {
	// The file may have been replaced by a link or a pipe since it was listed.
	f, err := os.OpenFile(source, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := p.out.WriteHeader(header); err != nil {
		return err
	}
	if _, err = io.CopyN(p.out, f, header.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%q shrank while it was read; copy it once nothing writes to it", source)
	}
	return err
}

func (p packer) addFolder(source string, header *tar.Header) error {
	f, err := os.OpenFile(source, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	infos, err := f.Readdir(0)
	f.Close()
	header.Typeflag = tar.TypeDir
	if err == nil {
		err = p.out.WriteHeader(header)
	}
	for i := 0; err == nil && i < len(infos); i++ {
		err = p.add(source+"/"+infos[i].Name(), path.Join(header.Name, infos[i].Name()), infos[i])
	}
	return err
}
