package server

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"strings"

	"holdco/api"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

// derive makes a key for one purpose from the seal key, which servers keep outside Raft's log.
func derive(sealKey []byte, purpose string, size int) ([]byte, error) {
	return hkdf.Key(sha256.New, sealKey, nil, purpose, size)
}

func sealer(sealKey []byte) (cipher.AEAD, error) { return pki.NewAEAD(sealKey, "seal") }

// additionalData binds an encrypted value to its secret's name and hosts, so that editing the log can't send the value to another
// host.
func additionalData(info *api.Secret) []byte {
	return []byte(info.GetName() + " " + strings.Join(info.GetHosts(), " "))
}

func seal(sealKey []byte, info *api.Secret, value string) (*wire.Secret, error) {
	aead, err := sealer(sealKey)
	if err != nil {
		return nil, err
	}
	return &wire.Secret{Info: info, Sealed: aead.Seal(nil, nil, []byte(value), additionalData(info))}, nil
}

func unseal(sealKey []byte, stored *wire.Secret) (string, error) {
	aead, err := sealer(sealKey)
	if err != nil {
		return "", err
	}
	value, err := aead.Open(nil, nil, stored.GetSealed(), additionalData(stored.GetInfo()))
	if err != nil {
		return "", fmt.Errorf("the secret %s can't be decrypted; set it again with `holdco secret set`", stored.GetInfo().GetName())
	}
	return string(value), nil
}
