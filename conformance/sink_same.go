package conformance

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// sinkSame reports whether a reader's value is the one that was written, in any
// of the spellings that readers have for its type.
func sinkSame(t arrow.DataType, want, got any) bool {
	if want == nil || got == nil {
		return want == nil && got == nil
	}
	if nested, ok := t.(arrow.NestedType); ok && t.ID() != arrow.EXTENSION {
		return sinkSameNested(nested, want, got)
	}
	if want == got {
		return true
	}
	wantText, gotText := fmt.Sprint(want), fmt.Sprint(got)
	switch id := t.ID(); {
	case id == arrow.BOOL:
		b, err := strconv.ParseBool(gotText)
		return err == nil && b == want
	case arrow.IsFloating(id):
		bits := t.(arrow.FixedWidthDataType).BitWidth()
		a, _ := strconv.ParseFloat(wantText, bits)
		b, err := strconv.ParseFloat(gotText, bits)
		return err == nil && a == b
	case arrow.IsInteger(id) || arrow.IsDecimal(id):
		n := sinkNumber(got)
		return n != nil && n.Cmp(sinkNumber(want)) == 0
	case slices.Contains([]arrow.Type{arrow.DATE32, arrow.DATE64, arrow.TIME32, arrow.TIME64, arrow.TIMESTAMP}, id):
		a, _ := sinkTime(want)
		b, ok := sinkTime(got)
		return ok && a.Equal(b)
	case slices.Contains([]arrow.Type{arrow.BINARY, arrow.LARGE_BINARY, arrow.BINARY_VIEW, arrow.FIXED_SIZE_BINARY}, id):
		raw, _ := base64.StdEncoding.DecodeString(wantText)
		return strings.EqualFold(gotText, `\x`+hex.EncodeToString(raw))
	}
	return t.ID() == arrow.EXTENSION && strings.EqualFold(wantText, gotText)
}

func sinkSameNested(t arrow.NestedType, want, got any) bool {
	// A target without nested types keeps them as JSON text.
	if text, ok := got.(string); ok && sinkDecode([]byte(text), &got) != nil {
		return false
	}
	object, isObject := got.(sinkRow)
	list, isList := got.([]any)
	switch t := t.(type) {
	case *arrow.StructType:
		return isObject && !slices.ContainsFunc(t.Fields(), func(f arrow.Field) bool {
			return !sinkSame(f.Type, want.(sinkRow)[f.Name], object[f.Name])
		})
	case *arrow.MapType:
		// A map is an object, or a list of pairs.
		for key, item := range object {
			list = append(list, []any{key, item})
		}
		for key, item := range want.(sinkRow) {
			if !slices.ContainsFunc(list, func(entry any) bool {
				pair, _ := entry.([]any)
				return len(pair) == 2 && sinkSame(t.KeyType(), key, fmt.Sprint(pair[0])) && sinkSame(t.ItemType(), item, pair[1])
			}) {
				return false
			}
		}
		return (isObject || isList) && len(list) == len(want.(sinkRow))
	}
	return isList && slices.EqualFunc(want.([]any), list, func(a, b any) bool { return sinkSame(t.Fields()[0].Type, a, b) })
}
