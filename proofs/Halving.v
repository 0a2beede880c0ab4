(** The sloped theorem at work, which also shows that its hypotheses can be met.
    The state starts in [0, 1], halves at each step, and earns minus itself, twice.
    One cell per step proves the exact return, -3x/2. *)

From VerifiedBounds Require Import Sloped.

Definition halving : system vector :=
  Build_system vector (fun _ x r t y => r = - x O /\ t = false /\ y O = x O / 2)
    2 1 (conj Rlt_0_1 (Rle_refl 1)).

Definition line (m w : R) : form := {| middle := m; weights _ := w; error := 0 |}.
Definition ray (a : R) : plane := {| offset := 0; slope _ := a |}.
Definition unit_cell (a : R) : cell :=
  {| region := {| low _ := 0; high _ := 1 |}; centre _ := 0; planes := [ray a] |}.
Definition cells (k : nat) : list cell :=
  match k with 0%nat => [unit_cell (-3/2)] | 1%nat => [unit_cell (-1)] | _ => [] end.

Definition only_branch : branch := {|
  symbols := 1; domain := cube;
  state_form _ := line (1/2) (1/2); next_form _ := line (1/4) (1/4); reward_form := line (-1/2) (-1/2);
  state_range := cube; next_range := cube; reward_low := -1;
  may_end := false; may_continue := true
|}.

Lemma enclosed a k x r t y : inside 1 (region (unit_cell a)) x -> moves halving k x r t y ->
  exists w e, In w [only_branch] /\ describes 1 w e x r y /\ (if t then may_end w else may_continue w) = true.
Proof.
  intros within (-> & -> & halved). specialize (within O Nat.lt_0_1). simpl in within.
  exists only_branch, (fun _ => 2 * x O - 1). split; [left|split]; try reflexivity.
  split; unfold inside, encloses, dot; simpl; try (intros [|i] ?; [|lia]); lra.
Qed.

Ltac arithmetic := unfold form_floor, least, least_term, Rmin; simpl; destruct (Rle_dec _ _); lra.

Example halving_bound :
  let c := unit_cell (-3/2) in bounds halving 0 (inside 1 (region c)) (height 1 c (ray (-3/2))).
Proof.
  apply (planes_bound 1 halving cells (fun _ _ => [only_branch])); [|left; reflexivity..].
  intros [|[|k]] c p []; try contradiction; subst c; intros [<-|[]]; left; split; try apply enclosed;
    try (simpl; intros; lia).
  - intros x r y within (_ & _ & halved) _. specialize (within O Nat.lt_0_1). simpl in within.
    exists (unit_cell (-1)). split; [left; reflexivity|]. intros [|i] ?; [simpl; lra|lia].
  - intros w [<-|[]] [|]; discriminate.
  - intros w j [<-|[]] _ _ [<-|[]]. right. exists (ray (-1)).
    split; [left; reflexivity|]. apply jointly with cube; [apply from_domain | arithmetic].
  - intros w [<-|[]] _. left. arithmetic.
Qed.
