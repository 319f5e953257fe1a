package config

import "testing"

func TestTheAdvertisedHTTPAddressKeepsItsScheme(t *testing.T) {
	for _, test := range []struct {
		listener, advertised string
		want                 Protocol
	}{
		{"127.0.0.1:8092", "proxy:443", Plaintext},
		{"127.0.0.1:8092", "HTTPS://proxy:443/", SSL},
		{"https://127.0.0.1:8092", "proxy:443", SSL},
		{"https://127.0.0.1:8092", "http://proxy:443", Plaintext},
	} {
		e, err := Layers{Static: Values{HTTPListener.Name: test.listener, HTTPAdvertisedAddress.Name: test.advertised}}.Endpoints()
		if err != nil || e.HTTPAdvertisedProtocol != test.want || e.HTTP.Advertised.String() != "proxy:443" {
			t.Errorf("%+v gives %+v, %v", test, e, err)
		}
	}
}
