# Nothing enforces a NetworkPolicy at a site after a boot with no link. So no policy may select a pod that starts then.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{json .Name}}}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [networkpolicies]}
  matchConditions:
    # A policy from before must be able to lose its finalizers.
    - name: new-selector
      expression: oldObject == null || oldObject.spec.?podSelector != object.spec.?podSelector
  variables:
{{- range $i, $list := .Lists}}
    - name: list{{$i}}
      expression: {{json (printf "[%s]" $list)}}
{{- end}}
    - name: labels
      expression: object.spec.?podSelector.?matchLabels.orValue({})
    - name: expressions
      expression: object.spec.?podSelector.?matchExpressions.orValue([])
    - name: selected
      expression: >-
        ([]{{range $i, $_ := .Lists}} + variables.list{{$i}}{{end}}).filter(pod,
        pod['@namespace'] == request.namespace &&
        variables.labels.all(key, key in pod && pod[key] == variables.labels[key]) &&
        variables.expressions.all(e,
        (e.key in pod && (!has(e.values) || pod[e.key] in e.values)) == (e.operator in ['In', 'Exists'])))
  validations:
    - expression: size(variables.selected) == 0
      reason: Forbidden
      messageExpression: >-
        'the policy selects the static pod ' + request.namespace + '/' + string(variables.selected[0]['@name']) +
        ', and cannot be enforced for a static pod at a site: leave the pod out of the podSelector, ' +
        'or remove the pod from static_pods in cluster.yml'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{json .Name}}}
spec: {policyName: {{json .Name}}, validationActions: [Deny]}
