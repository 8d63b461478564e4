<domain type='kvm'>
  <name>app</name>
  <memory unit='MiB'>256</memory>
  <devices>
    <disk type='file' device='disk'><source file='/shared/app.qcow2'/><target dev='vda'/></disk>
  </devices>
</domain>
