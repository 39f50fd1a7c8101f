package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"holdco/internal/channel"
)

// account is a user that commands can run as, and the group of the same name and number.
type account struct {
	name string
	id   int
	home string
}

var (
	root   = account{"root", 0, channel.RootHome}
	worker = account{"worker", channel.NormalUser, channel.Home}
)

func (a account) passwdLine() string {
	return fmt.Sprintf("%s:x:%d:%[2]d:%[1]s:%[3]s:/bin/sh", a.name, a.id, a.home)
}

func (a account) groupLine() string { return fmt.Sprintf("%s:x:%d:", a.name, a.id) }

// makeOwnedDir creates a folder that the account owns. Use it only before the first command, which could plant a symbolic link.
func (a account) makeOwnedDir(dir string, mode fs.FileMode) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return errors.Join(os.Chmod(dir, mode), os.Lchown(dir, a.id, a.id))
}
