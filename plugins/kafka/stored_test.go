package kafka

import (
	"fmt"
	"testing"

	"github.com/runnelhq/runnel/sdk"
)

// Users' checkpoints and clusters hold these. Never edit them: for a new version, add others.
const (
	storedPosition1 = "\x01" + `{"topicId":"q2Y3dUfQTfKp0w1x8n5Zbg","partition":3,"offset":9007199254740993}`
	storedRule1     = "\x01" + `{"topics":["shop.%"],"excluded":["shop.tmp"]}`
	storedMarker1   = "runnel 1 7 42"
)

func TestStoredFormsAreStillRead(t *testing.T) {
	split := sdk.Split{Dataset: sdk.Dataset{Name: "orders"}, Position: []byte(storedPosition1)}
	partition, at, err := decodeSplit(split)
	must(t, err)
	equal(t, "partition", partition, topicPartition{"orders", 3})
	equal(t, "position", at, position{TopicID: "q2Y3dUfQTfKp0w1x8n5Zbg", Partition: 3, Offset: 9007199254740993})
	split.Position[0] = positionVersion + 1
	_, _, err = decodeSplit(split)
	wantFatal(t, err, fmt.Sprint("has version ", positionVersion+1), "upgrade the plugin")

	var last rule
	_, err = sdk.DecodeState([]byte(storedRule1), ruleVersion, &last)
	must(t, err)
	equal(t, "rule", fmt.Sprint(last.Topics, last.Excluded), "[shop.%] [shop.tmp]")

	marker, err := markerForm.Parse("it", storedMarker1)
	must(t, err)
	equal(t, "marker", marker, sdk.Marker{Generation: 7, N: 42})
}
