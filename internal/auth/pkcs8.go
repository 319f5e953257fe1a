package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"hash"
)

// maxKeyIterations keeps a damaged file from stalling start-up.
const maxKeyIterations = 10_000_000

// The parts of PBES2 (RFC 8018) that current OpenSSL and Java write, by object identifier.
var (
	keyCiphers = map[string]keyCipher{
		"2.16.840.1.101.3.4.1.2":  {aes.NewCipher, 16, aes.BlockSize},
		"2.16.840.1.101.3.4.1.22": {aes.NewCipher, 24, aes.BlockSize},
		"2.16.840.1.101.3.4.1.42": {aes.NewCipher, 32, aes.BlockSize},
		"1.2.840.113549.3.7":      {des.NewTripleDESCipher, 24, des.BlockSize}, // the default of openssl req
	}
	keyHashes = map[string]func() hash.Hash{
		"": sha1.New, "1.2.840.113549.2.7": sha1.New, "1.2.840.113549.2.9": sha256.New, "1.2.840.113549.2.11": sha512.New,
	}
)

type keyCipher struct {
	newBlock             func(key []byte) (cipher.Block, error)
	keyBytes, blockBytes int
}

type encryptedKey struct {
	Scheme struct {
		ID     asn1.ObjectIdentifier
		Params struct {
			Derivation struct {
				ID     asn1.ObjectIdentifier
				Params struct {
					Salt       []byte
					Iterations int
					KeyBytes   int                      `asn1:"optional"`
					Hash       pkix.AlgorithmIdentifier `asn1:"optional"`
				}
			}
			Cipher struct {
				ID asn1.ObjectIdentifier
				IV []byte
			}
		}
	}
	Data []byte
}

// decryptPKCS8 opens an ENCRYPTED PRIVATE KEY block, which package x509 cannot.
func decryptPKCS8(der []byte, password string) ([]byte, error) {
	var encrypted encryptedKey
	_, err := asn1.Unmarshal(der, &encrypted)
	derivation, cbc := encrypted.Scheme.Params.Derivation.Params, encrypted.Scheme.Params.Cipher
	newHash, kind := keyHashes[derivation.Hash.Algorithm.String()], keyCiphers[cbc.ID.String()]
	if err != nil || newHash == nil || kind.newBlock == nil || derivation.Iterations > maxKeyIterations ||
		len(cbc.IV) != kind.blockBytes || len(encrypted.Data)%kind.blockBytes != 0 {
		return nil, errors.New("it is not encrypted with PBKDF2 and AES or 3DES; convert it with openssl pkcs8 -topk8 -v2 aes-256-cbc")
	}
	key, err := pbkdf2.Key(newHash, password, derivation.Salt, derivation.Iterations, kind.keyBytes)
	if err != nil {
		return nil, err
	}
	block, err := kind.newBlock(key)
	if err != nil {
		return nil, err
	}
	cipher.NewCBCDecrypter(block, cbc.IV).CryptBlocks(encrypted.Data, encrypted.Data)
	// The key is an ASN.1 value, so its own length tells it from the padding.
	var decrypted asn1.RawValue
	if padding, err := asn1.Unmarshal(encrypted.Data, &decrypted); err != nil || len(padding) > kind.blockBytes {
		return nil, errors.New("ssl.key.password is wrong or missing")
	}
	return decrypted.FullBytes, nil
}
