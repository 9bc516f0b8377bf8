<?xml version="1.0" encoding="UTF-8"?>
<topology version="2.0">
<object type="Machine" os_index="0" cpuset="0xff" complete_cpuset="0xff" nodeset="0x3" complete_nodeset="0x3" allowed_cpuset="0xff" allowed_nodeset="0x3">
 <object type="Package" os_index="0" cpuset="0x33" complete_cpuset="0x33" nodeset="0x1" complete_nodeset="0x1">
  <object type="NUMANode" os_index="0" cpuset="0x33" complete_cpuset="0x33" nodeset="0x1" complete_nodeset="0x1" local_memory="1073741824"/>
  <object type="Core" os_index="0" cpuset="0x11" complete_cpuset="0x11" nodeset="0x1" complete_nodeset="0x1">
   <object type="PU" os_index="0" cpuset="0x01" complete_cpuset="0x01" nodeset="0x1" complete_nodeset="0x1"/>
   <object type="PU" os_index="4" cpuset="0x10" complete_cpuset="0x10" nodeset="0x1" complete_nodeset="0x1"/>
  </object>
  <object type="Core" os_index="1" cpuset="0x22" complete_cpuset="0x22" nodeset="0x1" complete_nodeset="0x1">
   <object type="PU" os_index="1" cpuset="0x02" complete_cpuset="0x02" nodeset="0x1" complete_nodeset="0x1"/>
   <object type="PU" os_index="5" cpuset="0x20" complete_cpuset="0x20" nodeset="0x1" complete_nodeset="0x1"/>
  </object>
  <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[10-11]">
   <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[11-11]" pci_busid="0000:10:00.0" pci_type="0604 [1000:c030] [0000:0000] b0">
    <object type="PCIDev" pci_busid="0000:11:00.0" pci_type="0302 [10de:2330] [10de:16c1] a1"/>
    <object type="PCIDev" pci_busid="0000:11:01.0" pci_type="0302 [10de:2330] [10de:16c1] a1"/>
    <object type="PCIDev" pci_busid="0000:11:02.0" pci_type="0207 [15b3:1021] [15b3:0041] 00">
     <object type="OSDev" name="ib0" osdev_type="2"/>
     <object type="OSDev" name="mlx5_0" osdev_type="3"><info name="Port1State" value="4"/></object>
    </object>
    <object type="PCIDev" pci_busid="0000:11:03.0" pci_type="0207 [15b3:1021] [15b3:0041] 00">
     <object type="OSDev" name="ib1" osdev_type="2"/>
     <object type="OSDev" name="mlx5_1" osdev_type="3"><info name="Port1State" value="4"/></object>
    </object>
   </object>
   <object type="PCIDev" pci_busid="0000:10:01.0" pci_type="0200 [8086:1563] [8086:0000] 01">
    <object type="OSDev" name="eth0" osdev_type="2"/>
   </object>
  </object>
 </object>
 <object type="Package" os_index="1" cpuset="0xcc" complete_cpuset="0xcc" nodeset="0x2" complete_nodeset="0x2">
  <object type="NUMANode" os_index="1" cpuset="0xcc" complete_cpuset="0xcc" nodeset="0x2" complete_nodeset="0x2" local_memory="1073741824"/>
  <object type="Core" os_index="2" cpuset="0x44" complete_cpuset="0x44" nodeset="0x2" complete_nodeset="0x2">
   <object type="PU" os_index="2" cpuset="0x04" complete_cpuset="0x04" nodeset="0x2" complete_nodeset="0x2"/>
   <object type="PU" os_index="6" cpuset="0x40" complete_cpuset="0x40" nodeset="0x2" complete_nodeset="0x2"/>
  </object>
  <object type="Core" os_index="3" cpuset="0x88" complete_cpuset="0x88" nodeset="0x2" complete_nodeset="0x2">
   <object type="PU" os_index="3" cpuset="0x08" complete_cpuset="0x08" nodeset="0x2" complete_nodeset="0x2"/>
   <object type="PU" os_index="7" cpuset="0x80" complete_cpuset="0x80" nodeset="0x2" complete_nodeset="0x2"/>
  </object>
  <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[90-91]">
   <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[91-91]" pci_busid="0000:90:00.0" pci_type="0604 [1000:c030] [0000:0000] b0">
    <object type="PCIDev" pci_busid="0000:91:00.0" pci_type="0302 [10de:2330] [10de:16c1] a1"/>
    <object type="PCIDev" pci_busid="0000:91:01.0" pci_type="0302 [10de:2330] [10de:16c1] a1"/>
    <object type="PCIDev" pci_busid="0000:91:02.0" pci_type="0207 [15b3:1021] [15b3:0041] 00">
     <object type="OSDev" name="ib2" osdev_type="2"/>
     <object type="OSDev" name="mlx5_2" osdev_type="3"><info name="Port1State" value="1"/></object>
    </object>
    <object type="PCIDev" pci_busid="0000:91:03.0" pci_type="0207 [15b3:1021] [15b3:0041] 00">
     <object type="OSDev" name="ib3" osdev_type="2"/>
     <object type="OSDev" name="mlx5_3" osdev_type="3"><info name="Port1State" value="4"/></object>
    </object>
   </object>
  </object>
 </object>
</object>
</topology>
