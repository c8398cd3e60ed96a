package document

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\ufeff"

// ToUTF8 converts text in UTF-16 or UTF-32, and returns any other data as it is.
func ToUTF8(data []byte) []byte {
	var from encoding.Encoding
	switch head := string(data[:min(len(data), 4)]); {
	case len(head) < 2:
		return data
	case head == "\xff\xfe\x00\x00" || head == "\x00\x00\xfe\xff":
		from = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case head[:2] == "\xff\xfe" || head[0] != 0 && head[1] == 0:
		from = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case head[:2] == "\xfe\xff" || head[0] == 0 && head[1] != 0:
		from = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	default:
		return data
	}
	if text, err := from.NewDecoder().Bytes(data); err == nil && len(data)%2 == 0 {
		return text
	}
	return data
}

// decodeText returns data as UTF-8 in which every line, the last too, ends in LF.
func decodeText(file string, data []byte) ([]byte, error) {
	text := bytes.TrimPrefix(ToUTF8(data), []byte(byteOrderMark))
	// Files joined by cat bring their marks along.
	for _, change := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\n" + byteOrderMark, "\n"}} {
		if bytes.Contains(text, []byte(change[0])) {
			text = bytes.ReplaceAll(text, []byte(change[0]), []byte(change[1]))
		}
	}
	for i := 0; i < len(text); {
		r, size := rune(text[i]), 1
		if r >= utf8.RuneSelf {
			r, size = utf8.DecodeRune(text[i:])
		}
		switch {
		case r == utf8.RuneError && size == 1:
			return nil, Position{file, lineAt(text, i)}.Errorf("the text is not UTF-8 or UTF-16: save the file as UTF-8")
		case r < ' ' && r != '\n' && r != '\t':
			return nil, Position{file, lineAt(text, i)}.Errorf("the control character %U is not allowed: is this a text file?", r)
		}
		i += size
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(slices.Clip(text), '\n')
	}
	return text, nil
}
