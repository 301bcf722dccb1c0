# Alerts for a fleet of mote-edge devices. Each has the device's `name` among its labels.
groups:
  - name: mote-edge
    rules:
      # A device's last known name, so that one that is down still has it.
      - record: mote:name
        expr: |
          topk by (instance) (1, max by (instance, name) (max_over_time(timestamp(mote_device_info)[1d:5m]) or timestamp(mote_device_info))) * 0 + 1
          or on (instance) max by (instance, name) (label_replace(up{job="mote-edge"} * 0 + 1, "name", "$1", "instance", "(.*)"))

      - alert: MoteDeviceDown
        expr: (up{job="mote-edge"} == 0) * on (instance) group_left (name) mote:name
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.name }} does not answer, or refuses the key."

      - alert: MoteModelDown
        expr: (mote_model_up == 0) * on (instance) group_left (name) mote:name
        for: 15m  # a first engine can take minutes to build
        labels: { severity: critical }
        annotations:
          summary: "The model of {{ $labels.name }} is not loaded, or hangs."

      - alert: MoteCameraLost
        expr: (mote_source_up == 0 and on (instance) mote_model_up == 1) * on (instance) group_left (name) mote:name
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.name }} gets no frames from {{ $labels.source }}."

      - alert: MoteCameraFault
        expr: (mote_problem{problem=~"covered|dark|blinded|blurred|moved"} == 1) * on (instance) group_left (name) mote:name
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The camera {{ $labels.source }} of {{ $labels.name }} is {{ $labels.problem }}."

      - alert: MoteClassesLost
        expr: (mote_problem{problem=~"no_classes|store_damaged|store_repaired"} == 1) * on (instance) group_left (name) mote:name
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.name }} reports {{ $labels.problem }}. Its /healthz says what to do."

      - alert: MoteAnswersWorse
        expr: (mote_problem{problem=~"more_unknowns|more_mistakes|precision"} == 1) * on (instance) group_left (name) mote:name
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} reports {{ $labels.problem }}. Look at its Review and History tabs."

      - alert: MoteAccuracyLow
        expr: (mote_accuracy{day="today", among="first", bound="high"} < 0.85) * on (instance) group_left (name) mote:name
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "At most {{ $value | humanizePercentage }} of today's answers at {{ $labels.name }} were right at first."

      # One key in ten may be a slip. This is twice as many.
      - alert: MoteManyMismatches
        expr: |
          (mote_mismatches{day="today"} / mote_feedback{day="today"} > 0.2 and mote_mismatches{day="today"} >= 10)
          * on (instance) group_left (name) mote:name
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of today's keys at {{ $labels.name }} contradict a sure answer."

      - alert: MoteOutputFailing
        expr: (mote_output_failing == 1) * on (instance) group_left (name) mote:name
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} cannot write to {{ $labels.output }}."

      - alert: MoteDeviceDiffers
        expr: |
          mote_device_info and on (group, bundle, taught) (
            count by (group, bundle, taught) (mote_device_info)
            < on (group) group_left max by (group) (count by (group, bundle, taught) (mote_device_info))
          )
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.name }} has another bundle than most of its group, or was taught otherwise."
