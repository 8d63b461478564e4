<domain type="kvm">
  <name>db1</name>
  <memory unit="GiB">32</memory>
  <vcpu>8</vcpu>
  <os>
    <type arch="x86_64" machine="q35">hvm</type>
  </os>
  <devices>
    <disk type="file" device="disk">
      <driver name="qemu" type="qcow2" cache="none"/>
      <source file="/srv/shared/db1.qcow2"/>
      <target dev="vda" bus="virtio"/>
    </disk>
    <interface type="bridge">
      <source bridge="br0"/>
      <mac address="52:54:00:00:01:01"/>
      <model type="virtio"/>
    </interface>
  </devices>
</domain>
