<?xml version="1.0" encoding="UTF-8"?>
<!-- Cyclone DDS on loopback, for images and clouds. Linux caps the buffer at net.core.rmem_max. -->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <General>
      <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
      <AllowMulticast>false</AllowMulticast>
      <MaxMessageSize>65500B</MaxMessageSize>
    </General>
    <Discovery>
      <ParticipantIndex>auto</ParticipantIndex>
      <MaxAutoParticipantIndex>120</MaxAutoParticipantIndex>
      <Peers><Peer address="127.0.0.1"/></Peers>
    </Discovery>
    <Internal>
      <SocketReceiveBufferSize max="16MB"/>
      <Watermarks><WhcHigh>8MB</WhcHigh></Watermarks>
    </Internal>
  </Domain>
</CycloneDDS>
