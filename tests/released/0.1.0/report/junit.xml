<?xml version="1.0" encoding="utf-8"?>
<testsuites name="conformance" time="0.18" tests="2" failures="1" errors="0" skipped="0">
  <testsuite name="kernels.py" tests="1" failures="1" errors="0" skipped="0">
    <properties>
      <property name="seed" value="0" />
      <property name="version" value="" />
    </properties>
    <testcase classname="conformance.kernels.py" name="tile">
      <failure message="tile on kernels.py returns shape [1], not [0]" type="shape">tile-kernels.py-shape-7af893: tile on kernels.py returns shape [1], not [0]
  It takes a multiple of 0 as 1.
  1 of 60 cases fail
  Blame is undecided: no other runtime in this run sides with the in-house op here.
  case: {"op":"tile","inputs":{"x":{"dtype":"int8","shape":[1],"data":[1]}},"attrs":{"multiples":[0]}}
  repeat: conformance replay report/repro/tile-kernels.py-shape-7af893.json --impl kernels.py --out report/replay</failure>
      <system-out>60 cases: 59 passed, 1 failed, 0 known, 0 unsupported</system-out>
    </testcase>
  </testsuite>
  <testsuite name="impl" tests="1" failures="0" errors="0" skipped="0">
    <properties>
      <property name="seed" value="0" />
    </properties>
    <testcase classname="conformance.impl" name="tile">
      <system-out>60 cases: 60 passed, 0 failed, 0 known, 0 unsupported</system-out>
    </testcase>
  </testsuite>
</testsuites>
